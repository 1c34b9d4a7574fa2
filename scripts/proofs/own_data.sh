#!/usr/bin/env bash
# The measurements in docs/own-data.md: scripts/proofs/own_data.sh DATA WORK
# DATA holds kitti/, semantickitti/ and formats/openpcdet_custom/. WORK is a new folder.
set -euo pipefail
data=$1 work=$2 here=$(dirname "$0")

train() { python -m pcdet_lite.train logger=csv run_dir="$work/runs/$1" "${@:2}"; }

python "$here/write_folder.py" kitti "$data/kitti" "$work/plain"
python "$here/write_folder.py" kitti "$data/kitti" "$work/utm" --utm
python "$here/write_folder.py" semantickitti "$data/semantickitti" "$work/labelled"
for mistake in bottom degrees swapped clockwise; do
  python "$here/write_folder.py" kitti "$data/kitti" "$work/$mistake" --mistake "$mistake"
done
for folder in plain bottom degrees swapped clockwise; do
  python -m pcdet_lite.check data=folder data.root="$work/$folder" run_dir="$work/checks/$folder"
done

train preset model=centerpoint_pillar_small data=kitti data.root="$data/kitti"
train plain model=centerpoint_pillar_small data=folder data.root="$work/plain"
train utm model=centerpoint_pillar_small data=folder data.root="$work/utm"
python "$here/score_alike.py" "$data/kitti" "$work/runs/preset/checkpoints/last.ckpt" \
  "$work/runs/plain/checkpoints/last.ckpt=$work/plain" "$work/runs/utm/checkpoints/last.ckpt=$work/utm"

boats=(data=folder data.root="$data/formats/openpcdet_custom")
for model in 3dssd_small centerpoint_small centerpoint_pillar_small kpconv_det_small; do
  train "boats_$model" model=$model "${boats[@]}" debug=overfit trainer.max_epochs=2
done
train boats model=centerpoint_pillar_small "${boats[@]}" trainer.max_epochs=2

train labelled model=kpconv_small data=folder data.root="$work/labelled" "data.ignore=[0]" trainer.max_epochs=2

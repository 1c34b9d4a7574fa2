"""pcdet-lite's modules in a plain Lightning Trainer, with no Hydra. It writes own.ckpt into the current folder."""

import lightning

import pcdet_lite
from pcdet_lite.data import Demo, DetectionDataModule


def main() -> None:
    data = DetectionDataModule(Demo(train_frames=8, val_frames=2), classes=["Car"], batch_size=2)
    model = pcdet_lite.build_model("3dssd_small", data, num_points=4096)
    scoring = pcdet_lite.Scoring()
    trainer = lightning.Trainer(
        max_epochs=1,
        callbacks=[scoring],
        use_distributed_sampler=False,  # the loaders share the draws among ranks themselves
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(model, data)
    trainer.save_checkpoint("own.ckpt")
    print(f"val/mAP {scoring.report.scores['val/mAP']:.1f} for {pcdet_lite.load('own.ckpt').data.classes}")


if __name__ == "__main__":
    main()

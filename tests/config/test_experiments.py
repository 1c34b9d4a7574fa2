import pytest
from hydra import compose, initialize_config_dir

from pcdet_lite.config.nested import CONF_DIR
from pcdet_lite.models import Optimization

ONE_CYCLE = {"name": "adamw", "schedule": "one_cycle", "warmup": 0.4, "weight_decay": 0.01, "beta2": 0.99}
DECAYING_SGD = {"name": "sgd", "lr": 0.01, "momentum": 0.98, "weight_decay": 0.001, "schedule": "exponential"}
TWO_DROPS = {"name": "adamw", "lr": 0.002, "weight_decay": 0, "schedule": "steps", "milestones": (90 / 160, 120 / 160)}
OURS = {"centerpoint_autoware", "centerpoint_nuscenes_plus"}
# From the authors' configurations: frames a step, epochs, the gradient's limit, and the optimizer.
PUBLISHED = {
    "3dssd_kitti_car": (16, 160, 35, TWO_DROPS),
    "centerpoint_kitti": (32, 160, 35, ONE_CYCLE | {"lr": 0.01}),
    "centerpoint_pillar_kitti": (32, 160, 35, ONE_CYCLE | {"lr": 0.01}),
    "centerpoint_nuscenes": (16, 20, 35, ONE_CYCLE | {"lr": 0.001}),
    "centerpoint_nuscenes_fine": (16, 20, 35, ONE_CYCLE | {"lr": 0.001}),
    "centerpoint_pillar_nuscenes": (16, 20, 35, ONE_CYCLE | {"lr": 0.001}),
    "kpconv_s3dis": (6, 500, 100, DECAYING_SGD),
    "kpconv_semantickitti": (8, 800, 100, DECAYING_SGD),
}


@pytest.mark.parametrize("name", sorted({path.stem for path in CONF_DIR.glob("experiment/*.yaml")} - OURS))
def test_each_experiment_has_its_published_batch_length_and_schedule(name):
    with initialize_config_dir(str(CONF_DIR), version_base="1.3"):
        config = compose("train", [f"experiment={name}"])
    optimizer, published = Optimization(**config.optimizer), PUBLISHED[name]
    found = {key: getattr(optimizer, key) for key in published[-1]}
    assert (config.total_batch_size, config.trainer.max_epochs, config.trainer.gradient_clip_val, found) == published
    if optimizer.schedule == "exponential":  # a tenth every 150 epochs of 500 steps
        assert optimizer.final_factor == pytest.approx(0.1 ** (config.trainer.max_epochs / 150), rel=0.01)
        assert config.data.epoch_size == 500 * config.total_batch_size

"""The peers' checkpoints in the real data, which stores only the tensors that no rule gives."""

import json
import zipfile
import zlib

import numpy as np
import torch

from pcdet_lite.checkpoints.importers.weights import WEIGHT_KEYS


def seeded(key, shape):
    noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    return (noise * 0.5 / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def rebuild(folder, target):
    """Write the checkpoint that the peer ran, in the peer's own container and with its pickled types."""
    stored, hollow = np.load(folder / "stored.npz"), folder / "hollow.pth"
    checkpoint = torch.load(hollow, weights_only=False)
    weights = next(checkpoint[key] for key in WEIGHT_KEYS if key in checkpoint)
    for key, shape, _ in json.loads((folder / "keys.json").read_text())["state_dict"]:
        weights[key] = torch.from_numpy(stored[key] if key in stored else seeded(key, shape))
    torch.save(checkpoint, target, _use_new_zipfile_serialization=zipfile.is_zipfile(hollow))
    return target

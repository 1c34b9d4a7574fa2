"""OpenPCDet's CenterPoints as functions of a state dict with its names, in dense layers and loops over the voxels."""

import numpy as np
import torch
import yaml
from torch.nn import functional as F

BRANCHES = {"center": 2, "center_z": 1, "dim": 3, "rot": 2}


def config(vfe, sparse=None, layers=1):
    """A network on 16 × 32 voxels of 0.5 m, with `layers` of them along z."""
    return {
        "CLASS_NAMES": ["Boat", "Buoy"],
        "DATA_CONFIG": {
            "POINT_CLOUD_RANGE": [0, -8, -2, 8, 8, 4],
            "POINT_FEATURE_ENCODING": {"used_feature_list": ["x", "y", "z", "intensity"]},
            "DATA_PROCESSOR": [{"VOXEL_SIZE": [0.5, 0.5, 6 / layers], "MAX_POINTS_PER_VOXEL": 3}],
        },
        "MODEL": {
            "NAME": "CenterPoint",
            "VFE": vfe,
            **({"BACKBONE_3D": {"NAME": sparse}} if sparse else {}),
            "BACKBONE_2D": {
                "NAME": "BaseBEVBackbone",
                "LAYER_NUMS": [0, 0],
                "LAYER_STRIDES": [1, 2],
                "NUM_FILTERS": [6, 6],
                "UPSAMPLE_STRIDES": [1, 2],
                "NUM_UPSAMPLE_FILTERS": [6, 6],
            },
            "DENSE_HEAD": {
                "NAME": "CenterHead",
                "CLASS_NAMES_EACH_HEAD": [["Buoy", "Boat"]],
                "SHARED_CONV_CHANNEL": 6,
                "NUM_HM_CONV": 2,
                "SEPARATE_HEAD_CFG": {
                    "HEAD_ORDER": list(BRANCHES),
                    "HEAD_DICT": {name: {"out_channels": size, "num_conv": 2} for name, size in BRANCHES.items()},
                },
                "TARGET_ASSIGNER_CONFIG": {"FEATURE_MAP_STRIDE": 8 if sparse else 1},
                "LOSS_CONFIG": {"LOSS_WEIGHTS": {"cls_weight": 1, "loc_weight": 2, "code_weights": [1] * 8}},
                "POST_PROCESSING": {
                    "SCORE_THRESH": 0.1,
                    "POST_CENTER_LIMIT_RANGE": [-20, -20, -10, 20, 20, 10],
                    "MAX_OBJ_PER_SAMPLE": 20,
                    "NMS_CONFIG": {
                        "NMS_TYPE": "nms_gpu",
                        "NMS_THRESH": 0.2,
                        "NMS_PRE_MAXSIZE": 20,
                        "NMS_POST_MAXSIZE": 5,
                    },
                },
            },
        },
    }


def cloud(count=1500):
    return np.random.default_rng(0).uniform([0, -8, -2, 0], [8, 8, 4, 1], (count, 4)).astype(np.float32)


class Peer:
    """Runs the network once on `points`, drawing each tensor when a layer first needs it."""

    def __init__(self, config, points):
        self.config, self.state, model = config, {}, config["MODEL"]
        grid = self.voxels(torch.from_numpy(points), model["VFE"])
        if "BACKBONE_3D" in model:
            grid = self.sparse_backbone(F.pad(grid, (0, 0, 0, 0, 0, 1)), "Res" in model["BACKBONE_3D"]["NAME"])
        shared = self.block("dense_head.shared_conv", self.bev_backbone(grid.flatten(1, 2)), eps=1e-5)
        self.maps = {}
        for name, size in (BRANCHES | {"hm": 2}).items():
            key = f"dense_head.heads_list.0.{name}"
            last = self.tensor(f"{key}.1.weight", size, 6, 3, 3), self.tensor(f"{key}.1.bias", size)
            self.maps[name] = F.conv2d(self.block(f"{key}.0", shared, eps=1e-5), *last, padding=1)[0].permute(1, 2, 0)

    def save(self, folder, sparse_axes=(0, 1, 2, 3, 4)):
        state = {key: value.permute(sparse_axes) if value.ndim == 5 else value for key, value in self.state.items()}
        torch.save({"model_state": state, "epoch": 3}, folder / "peer.pth")
        (folder / "peer.yaml").write_text(yaml.safe_dump(self.config))
        return folder / "peer.pth", folder / "peer.yaml"

    def tensor(self, key, *shape):
        return self.state.setdefault(key, torch.randn(shape) * 1.5 / np.sqrt(np.prod(shape[1:]) if shape[1:] else 20))

    def norm(self, key, values, eps=1e-3):
        weight, bias, mean = (self.tensor(f"{key}.{n}", values.shape[1]) for n in ("weight", "bias", "running_mean"))
        variance = self.state.setdefault(f"{key}.running_var", weight.square() + 0.01)
        return F.batch_norm(values, mean, variance, weight, bias, eps=eps)

    def block(self, key, bev, stride=1, first=0, eps=1e-3):
        bev = F.conv2d(bev, self.tensor(f"{key}.{first}.weight", 6, bev.shape[1], 3, 3), stride=stride, padding=1)
        return self.norm(f"{key}.{first + 1}", bev, eps).relu()

    def voxels(self, points, vfe):
        size = torch.tensor(self.config["DATA_CONFIG"]["DATA_PROCESSOR"][0]["VOXEL_SIZE"])
        low, members = torch.tensor([0, -8, -2]), {}
        for point in points:
            members.setdefault(tuple(((point[:3] - low) / size).long().tolist()), []).append(point)
        grid = torch.zeros(1, vfe.get("NUM_FILTERS", [4])[-1], round(6 / size[2].item()), 32, 16)
        for (x, y, z), rows in members.items():
            rows = torch.stack(rows if vfe["NAME"].startswith("Dyn") else rows[:3])
            centre = low + (torch.tensor([x, y, z]) + 0.5) * size
            grid[0, :, z, y, x] = self.pillar(rows, centre, vfe) if "Pillar" in vfe["NAME"] else rows.mean(0)
        return grid

    def pillar(self, points, centre, vfe):
        xyz = points[:, :3]
        parts = [points if vfe.get("USE_ABSLOTE_XYZ", True) else points[:, 3:], xyz - xyz.mean(0), xyz - centre]
        rows = torch.cat(parts + [xyz.norm(dim=1, keepdim=True)] * vfe.get("WITH_DISTANCE", False), dim=1)
        rows = F.pad(rows, (0, 0, 0, 3 - len(rows))) if vfe["NAME"] == "PillarVFE" else rows
        for index, width in enumerate(vfe["NUM_FILTERS"]):
            key, width = f"vfe.pfn_layers.{index}", width if index == len(vfe["NUM_FILTERS"]) - 1 else width // 2
            rows = rows @ self.tensor(f"{key}.linear.weight", width, rows.shape[1]).T
            has_norm = vfe.get("USE_NORM", True)
            rows = (
                self.norm(f"{key}.norm", rows) if has_norm else rows + self.tensor(f"{key}.linear.bias", width)
            ).relu()
            pooled = rows.amax(0)
            rows = torch.cat([rows, pooled.expand_as(rows)], dim=1)
        return pooled

    def sparse_backbone(self, grid, residual):
        occupied = (grid != 0).any(1, keepdim=True).float()

        def conv(keys, grid, width, kernel=(3, 3, 3), stride=1, padding=1, bias=False):
            nonlocal occupied
            key, norm = (f"backbone_3d.{key}" for key in keys)
            weight = self.tensor(f"{key}.weight", width, *kernel, grid.shape[1]).permute(0, 4, 1, 2, 3)
            if stride != 1:
                occupied = F.max_pool3d(occupied, kernel, stride, padding)
            grid = F.conv3d(grid, weight, self.tensor(f"{key}.bias", width) if bias else None, stride, padding)
            return self.norm(norm, grid) * occupied

        def plain(key, grid, width, **geometry):
            return conv((f"{key}.0", f"{key}.1"), grid, width, **geometry).relu()

        grid = plain("conv_input", grid, 16)
        for level, width in enumerate((16, 32, 64, 128 if residual else 64), 1):
            if level > 1:
                grid = plain(f"conv{level}.0", grid, width, stride=2, padding=(int(level < 4), 1, 1))
            for key in (f"conv{level}.{place}" for place in ((1, 2) if level > 1 else range(1 + residual))):
                if residual:
                    inner = conv((f"{key}.conv1", f"{key}.bn1"), grid, width, bias=True).relu()
                    grid = (grid + conv((f"{key}.conv2", f"{key}.bn2"), inner, width, bias=True)).relu()
                else:
                    grid = plain(key, grid, width)
        return plain("conv_out", grid, 128, kernel=(3, 1, 1), stride=(2, 1, 1), padding=0)

    def bev_backbone(self, bev):
        maps = []
        for index, stride in enumerate((1, 2)):
            bev, key = self.block(f"backbone_2d.blocks.{index}", bev, stride, first=1), f"backbone_2d.deblocks.{index}"
            wider = F.conv_transpose2d(bev, self.tensor(f"{key}.0.weight", 6, 6, stride, stride), stride=stride)
            maps.append(self.norm(f"{key}.1", wider).relu())
        return torch.cat(maps, dim=1)

"""Photos in a folder for each class, and micrographs with masks, beside networks trained in PyTorch."""

import math
import shutil
import time
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.jobs.job import Job, linear_probe

TRAINING = 24  # of the 30 micrographs
# The filters of each level, whether the first halves the picture, a crop's side, the batch and the rate
UNETS = {
    "cpu": {
        "narrow": ((16, 32, 64, 128), False, 128, 4, 0.005),
        "halved": ((16, 32, 64, 96), True, 256, 4, 0.01),
    },
    "cuda": {
        "wide": ((32, 64, 128, 256, 512), False, 256, 16, 0.003),
        "wide-halved": ((32, 64, 128, 256), True, 256, 16, 0.005),
    },
}


def photos(folder, scratch, options):
    """FOLDER has `train`, and `test` or `val`, each with a subfolder for each class."""
    test = next(path for name in ("test", "val") if (path := folder / name).exists())
    return [Job(folder.name, [folder / "train"], test, peers=partial(with_timm, folder / "train", test))]


def with_timm(train, test, _):
    """A logistic regression on frozen ResNet-50. On so few photos that beats fine-tuning, and is quicker."""
    began = time.perf_counter()
    import timm
    import torch
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    network = network.to(memory_format=torch.channels_last)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    def features(folder):
        photos = ImageFolder(folder, transform)
        with torch.inference_mode():
            return torch.cat([network(x) for x, _ in DataLoader(photos, 4)]).numpy(), photos.targets

    model = linear_probe(*features(train))
    return {"timm's seconds": time.perf_counter() - began, "timm's right": model.score(*features(test))}


def micrographs(folder, scratch, options):
    """FOLDER has ISBI 2012's image/0.png to 29.png, and label/ likewise. The last six are the test."""
    for number in range(30):
        (split := scratch / ("train" if number < TRAINING else "test")).mkdir(exist_ok=True)
        shutil.copy(folder / "image" / f"{number}.png", split)

    def peers(seconds):
        """Each trains for as long as nettrain's two commands took. Its own start-up is free."""
        import torch

        device = "cuda" if options.device != "cpu" and torch.cuda.is_available() else "cpu"
        return {
            f"{name}'s iou": in_torch(folder, device, seconds, *way) for name, way in UNETS[device].items()
        }

    start = [scratch / "train", f"data.masks.folder={folder / 'label'}"]
    return [Job("micrographs", start, scratch / "test", peers=peers)]


def in_torch(folder, device, seconds, levels, is_halved, side, batch, rate):
    """Random crops in any of a square's eight positions, under AdamW and a cosine that goes by the clock."""
    import torch
    from torch.nn import functional

    from benchmarks.steps.with_torch import UNet

    def stack(name):
        return torch.tensor(
            np.stack([Image.open(folder / name / f"{at}.png") for at in range(30)]), device=device
        )

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark, random = True, np.random.default_rng(0)
    pictures, masks = stack("image").float(), (stack("label") > 127).float()
    both = torch.stack([(pictures - pictures[:TRAINING].mean()) / pictures[:TRAINING].std(), masks], 1)
    network = UNet(2, levels, 4 if is_halved else 1).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)

    def logits(x):
        x = functional.pixel_unshuffle(x, 2) if is_halved else x
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            y = network(x.contiguous(memory_format=torch.channels_last)).permute(0, 3, 1, 2).float()
        return functional.interpolate(y, scale_factor=2, mode="bilinear") if is_halved else y

    def crop():
        top, left = random.integers(0, 513 - side, 2)
        own = both[random.integers(TRAINING), :, top : top + side, left : left + side].rot90(
            random.integers(4), (1, 2)
        )
        return own.flip(2) if random.integers(2) else own

    began = time.perf_counter()
    while (done := (time.perf_counter() - began) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(20 * done + 0.05, (1 + math.cos(math.pi * done)) / 2)
        crops = torch.stack([crop() for _ in range(batch)])
        light = torch.randn(2, batch, 1, 1, 1, device=device) * 0.15
        functional.cross_entropy(
            logits(crops[:, :1] * (1 + light[0]) + light[1]), crops[:, 1].long()
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
    with torch.no_grad():
        predicted, wanted = (
            torch.cat([logits(each[None, :1]).argmax(1) for each in both[TRAINING:]]),
            masks[TRAINING:],
        )
    pairs = [(predicted == each, wanted == each) for each in (0, 1)]
    return np.mean([((a & b).sum() / (a | b).sum()).item() for a, b in pairs])

"""Published weights from the Hugging Face hub, pinned so that every machine gets the same ones."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import platformdirs

from pollen_jax.errors import InputError

FILE = "model.safetensors"
# A machine without network is given the files here.
OFFLINE_FOLDER = platformdirs.user_data_path("pollen-jax") / "weights"


class Published(NamedTuple):
    repository: str
    revision: str
    sha256: str | None

    @property
    def address(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{FILE}"

    @property
    def offline_file(self) -> Path:
        return OFFLINE_FOLDER / f"{self.repository.rpartition('/')[2]}.safetensors"


DINOV2 = Published(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
IMAGENET = {
    "resnet18": Published(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "resnet34": Published(
        "timm/resnet34.a1_in1k",
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    "resnet50": Published(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    # No shipped config uses this one, and we could not download it to take its digest.
    "resnet101": Published("timm/resnet101.a1_in1k", "main", None),
}


def published_file(weights: Published, other_way: str = "") -> Path:
    """The file on this machine, downloaded if need be. `other_way` says how to do without it."""
    if file := local_file(weights):
        return file
    import huggingface_hub  # It is slow to load, and most commands never need it.

    try:
        file = Path(
            huggingface_hub.hf_hub_download(weights.repository, FILE, revision=weights.revision)
        )
    except Exception as error:  # Each version of the hub's client raises its own HTTP library's.
        raise InputError(
            f"Cannot download the weights {weights.repository} ({type(error).__name__}). Try "
            f"again with a network. Or download {weights.address} on another machine, and save it "
            f"on this one as {weights.offline_file} {other_way}".strip()
        ) from error
    return _verified(file, weights)


def local_file(weights: Published) -> Path | None:
    """The one that the user has brought, or else the one in the hub's cache."""
    if weights.offline_file.is_file():
        return _verified(weights.offline_file, weights)
    import huggingface_hub

    found = huggingface_hub.try_to_load_from_cache(
        weights.repository, FILE, revision=weights.revision
    )
    return _verified(Path(found), weights) if isinstance(found, str) else None


def _verified(file: Path, weights: Published) -> Path:
    with file.open("rb") as opened:
        if weights.sha256 not in (None, hashlib.file_digest(opened, "sha256").hexdigest()):
            raise InputError(
                f"{file.resolve()} is damaged, or is not the file at {weights.address}. Remove it, "
                "and run the command again."
            )
    return file

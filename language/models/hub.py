"""Downloads a model's files from the Hugging Face hub."""

import hashlib
import json
from importlib.resources import files
from pathlib import Path

import httpx
from huggingface_hub import HfApi, hf_hub_download

from mnemolog.schemas.errors import SetupRequired

# Data only: no code and no pickle is ever fetched.
_WANTED = (
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "sentencepiece.bpe.model",
    "model.safetensors",
)


def fetch(model: str, folder: Path) -> None:
    """A pinned model comes at its pinned revision, and each file must have its pinned hash."""
    pin = json.loads(files(__package__).joinpath("pins.json").read_text()).get(model)
    try:
        if pin:
            revision, names = pin["revision"], list(pin["sha256"])
        else:
            listing = HfApi().model_info(model, timeout=30)
            present = {file.rfilename for file in listing.siblings or ()}
            revision, names = listing.sha, [name for name in _WANTED if name in present]
        folder.mkdir(exist_ok=True)
        for name in names:
            hf_hub_download(model, name, revision=revision, local_dir=folder)
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise SetupRequired(
            f"could not download the model {model} ({type(error).__name__}): check its name, the network "
            "and the free disk space, or give the path of a folder that holds it"
        ) from error
    if pin:
        check_hashes(model, folder, pin["sha256"])


def check_hashes(model: str, folder: Path, hashes: dict[str, str]) -> None:
    for name, expected in hashes.items():
        with (folder / name).open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != expected:
            (folder / name).unlink()
            raise SetupRequired(
                f"{name} of {model} does not have its pinned SHA-256 and was discarded: "
                "try again, and check any proxy or mirror on the way"
            )

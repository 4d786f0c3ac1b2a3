"""Loading transformers models: once a process, on a GPU where there is one, off the event loop."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from blackboard.models.failures import ModelError

T = TypeVar("T")

# torch already uses every core for one call, and tokenizers are not safe to share between threads.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="local-model")


def installed() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


async def in_model_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work)


@cache
def load(name: str, loader: str) -> tuple[Any, Any]:
    """The tokenizer and the model, by the transformers class called ``loader``."""
    if not installed():
        detail = f"{name} needs the `local` extra. From the project's folder: pip install '.[local]'"
        raise ModelError("model_unknown", detail)
    # torch's threads would spin while they wait for each other, which on a busy machine is most of the time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

    def read(**where: bool) -> tuple[Any, Any]:
        options = {"trust_remote_code": False, **where}
        # Most CPUs have no fast half precision.
        dtype = torch.float32 if device.type == "cpu" else "auto"
        model = getattr(transformers, loader).from_pretrained(source, dtype=dtype, **options)
        return transformers.AutoTokenizer.from_pretrained(source, **options), model.to(device).eval()

    try:
        try:
            # A model that is already here loads without a word to the hub.
            return read(local_files_only=True)
        except OSError:
            return read()
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        detail = (
            f"Cannot load {name}: {reason} Name a model on the Hugging Face hub, or a folder that holds one."
        )
        raise ModelError("model_unknown", detail) from None

"""The model that is trained: frozen weights with a LoRA adapter, and its supervised warm start."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

from burnish.core.errors import UsageError, cause_of
from burnish.core.plain import to_plain
from burnish.learn.train.ranks import Ranks
from burnish.learn.train.samples import Sample
from burnish.learn.train.settings import PolicySettings, TrainSettings
from burnish.runs import disk


def common_arguments(policy: PolicySettings) -> dict[str, Any]:
    """For the config of either trainer."""
    on_gpu = torch.cuda.is_available()
    return {
        "use_cpu": not on_gpu,
        "bf16": _dtype(policy) == torch.bfloat16,
        "seed": policy.seed,
        "per_device_train_batch_size": policy.micro_batch,
        "logging_steps": 1,
        "report_to": "none",
        "disable_tqdm": True,
        "ddp_find_unused_parameters": False,
        # Recomputing activations saves a GPU's memory, and on a CPU only costs time.
        **({} if on_gpu else {_recomputing(): False}),
    }


def load_tokenizer(policy: PolicySettings) -> Any:
    tokenizer = _loaded(AutoTokenizer, policy, padding_side="left")
    if not tokenizer.chat_template:
        raise UsageError(f"{policy.model} has no chat template. Give an instruction-tuned model.")
    return tokenizer


def load_model(policy: PolicySettings, adapter: Path | None = None) -> Any:
    """With that adapter, or else with a new one, which changes no output."""
    base = _base_model(policy)
    if adapter:
        return PeftModel.from_pretrained(base, adapter, is_trainable=True)
    set_seed(policy.seed)
    config = LoraConfig(
        task_type="CAUSAL_LM", r=policy.lora_rank, lora_alpha=policy.lora_alpha, target_modules="all-linear"
    )
    return get_peft_model(base, config)


def warm_start(
    samples: Sequence[Sample], settings: TrainSettings, folder: Path, ranks: Ranks, say: Callable[[str], None]
) -> None:
    """Teaches a new adapter the samples' replies, and leaves it in `folder`."""
    rows = [
        {"prompt": to_plain(sample.prompt), "completion": [{"role": "assistant", "content": sample.reply}]}
        for sample in samples
        if sample.reply
    ]
    config = SFTConfig(
        output_dir=str(disk.draft_of(folder)),
        num_train_epochs=settings.warm_start.epochs,
        learning_rate=settings.warm_start.learning_rate,
        gradient_accumulation_steps=max(
            1, settings.warm_start.batch // settings.policy.micro_batch // ranks.count
        ),
        max_length=None,
        save_strategy="no",
        **common_arguments(settings.policy),
    )

    class Telling(TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            if (loss := given["logs"].get("loss")) is not None:
                say(f"warm start, step {state.global_step} of {state.max_steps}: loss {loss:.3f}")

    trainer = SFTTrainer(
        load_model(settings.policy),
        config,
        train_dataset=Dataset.from_list(rows),
        processing_class=load_tokenizer(settings.policy),
        callbacks=[Telling()],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    save_adapter(trainer, folder, ranks)


def save_adapter(trainer: Any, folder: Path, ranks: Ranks) -> None:
    """With the tokenizer."""
    with disk.writing(folder):
        trainer.save_model(str(disk.draft_of(folder)))
    ranks.first(lambda: _publish(folder))


def save_merged(policy: PolicySettings, adapter: Path, folder: Path) -> None:
    """Works in the host's memory."""
    base = _base_model(policy)
    merged = PeftModel.from_pretrained(base, adapter, torch_device="cpu").merge_and_unload()
    with disk.writing(folder):
        merged.save_pretrained(disk.draft_of(folder))
        load_tokenizer(policy).save_pretrained(disk.draft_of(folder))
    _publish(folder)


def _publish(folder: Path) -> None:
    """The folder appears whole."""
    draft = disk.draft_of(folder)
    with disk.writing(folder):
        (draft / "training_args.bin").unlink(missing_ok=True)  # A pickle, which no user of the model needs.
        shutil.rmtree(draft / "ref", ignore_errors=True)  # TRL's copy of the first adapter, for a KL term.
        shutil.rmtree(folder, ignore_errors=True)
        os.replace(draft, folder)


def _dtype(policy: PolicySettings) -> torch.dtype:
    is_short = policy.dtype == "bfloat16" or (policy.dtype == "auto" and torch.cuda.is_available())
    return torch.bfloat16 if is_short else torch.float32


def _recomputing() -> str:
    """transformers 5.23 renames the argument."""
    return (
        "activation_checkpointing"
        if hasattr(SFTConfig, "activation_checkpointing")
        else "gradient_checkpointing"
    )


def _base_model(policy: PolicySettings) -> Any:
    """By default transformers downloads kernels in the first training step on a GPU, and fails offline."""
    return _loaded(AutoModelForCausalLM, policy, dtype=_dtype(policy), use_kernels=False)


def _loaded(kind: Any, policy: PolicySettings, **options: Any) -> Any:
    try:
        return kind.from_pretrained(policy.model, **options)
    except (OSError, ValueError) as error:
        cause = cause_of(error)
        raise UsageError(
            f"The model {policy.model} cannot be loaded: {cause}. "
            "Give a causal language model's name on the Hugging Face hub, or its folder."
        ) from None

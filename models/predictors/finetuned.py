"""The paper's RoBERTa router: an encoder fine-tuned to predict each model's score and output length."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from config.errors import InputError
from config.training import TrainingOptions
from models.arrays import Floats, Integers, Tensors, logit, prefixed, sigmoid, under, unit_rows
from models.encoders.checkpoints import (
    keep_both_ends,
    opening,
    pack_checkpoint,
    require_transformers,
    unpacked_checkpoint,
)
from models.outcomes.dataset import Outcomes, representative_rows
from models.predictors.interface import REFERENCE_PROMPTS, Fit, Prediction, Progress, Reference
from models.predictors.neighbours import Neighbours, familiarity

require_transformers()

import torch  # noqa: E402 (after the check that names the extra)
from torch.nn import functional  # noqa: E402
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup  # noqa: E402

DEFAULT_ENCODER = "FacebookAI/roberta-base"
_BATCH = 8
_ENCODER_RATE, _HEAD_RATE = 5e-5, 1e-3
_WARM_UP_SHARE = 0.06
# Batches are cut from runs of this many prompts sorted by length, which saves padding and stays random.
_SORTED_RUN = 32 * _BATCH


class _Encoder:
    def __init__(self, name: str, max_tokens: int) -> None:
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        with opening(name):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
            self.model = AutoModel.from_pretrained(name, dtype=torch.float32).to(self.device)
        # RoBERTa counts two positions that no token can take.
        positions = getattr(self.model.config, "max_position_embeddings", max_tokens + 2) - 2
        self.max_tokens = min(max_tokens, self.tokenizer.model_max_length, positions)
        self._lock = threading.Lock()

    def pooled(self, texts: Sequence[str]) -> Any:
        texts = [keep_both_ends(self.tokenizer, text, self.max_tokens - 2) for text in texts]
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=self.max_tokens, return_tensors="pt")
        batch = batch.to(self.device)
        mask = batch["attention_mask"].unsqueeze(-1)
        return (self.model(**batch).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)

    def embed(self, texts: Sequence[str]) -> Floats:
        order = np.argsort([len(text) for text in texts])
        self.model.eval()
        with self._lock, torch.inference_mode():
            batches = [self.pooled([texts[row] for row in rows]) for rows in _batches(order)]
            vectors: Floats = torch.cat(batches).cpu().numpy()[order.argsort()]
        return vectors

    def save(self, folder: str) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


class FineTuned:
    slow = True

    def __init__(self, encoder: _Encoder, head: Floats, means: Floats, neighbours: Neighbours) -> None:
        """`head` ends in its intercept. It and `means` hold all the models' scores, then their output lengths."""
        self._encoder = encoder
        self._head = head
        self._means = means
        self._neighbours = neighbours

    def predict(self, texts: Sequence[str]) -> Prediction:
        return self.read_out(self._encoder.embed(texts))

    def read_out(self, vectors: Floats) -> Prediction:
        logits, log_ratios = np.hsplit(vectors @ self._head[:-1] + self._head[-1], 2)
        scores, lengths = np.split(self._means, 2)
        known = familiarity(self._neighbours.search(unit_rows(vectors))[0][:, 0], self._neighbours.familiar_distance)
        quality = scores + known[:, None] * (sigmoid(logits) - scores)
        return Prediction(quality, lengths * (1 + known[:, None] * np.expm1(log_ratios)), known, unit_rows(vectors))

    def tensors(self) -> Tensors:
        own: Tensors = {"head": self._head, "means": self._means, "max_tokens": np.array([self._encoder.max_tokens])}
        files = pack_checkpoint(self._encoder.save)
        return own | prefixed("files", files) | prefixed("neighbours", self._neighbours.tensors())


def fit(outcomes: Outcomes, options: TrainingOptions, progress: Progress) -> Fit:
    torch.manual_seed(0)
    encoder = _Encoder(options.encoder or DEFAULT_ENCODER, options.max_tokens)
    _freeze(encoder.model, options.frozen_layers)
    mean_scores, mean_lengths = np.nanmean(outcomes.scores, axis=0), np.nanmean(outcomes.output_tokens, axis=0)
    targets = np.hstack([outcomes.scores, outcomes.output_tokens / np.maximum(mean_lengths, 1e-6)])

    # Start from each model's overall record, so that a short run can only add to it.
    head = torch.nn.Linear(encoder.model.config.hidden_size, targets.shape[1], device=encoder.device)
    with torch.no_grad():
        head.weight.mul_(0.1)
        head.bias.copy_(torch.tensor(np.append(logit(mean_scores), np.zeros_like(mean_lengths))))
    _train(encoder, head, outcomes.prompts, targets, options.epochs, progress)

    rows = representative_rows(outcomes.prompts, REFERENCE_PROMPTS)
    vectors = encoder.embed([outcomes.prompts[row] for row in rows])
    weights = torch.cat([head.weight.T, head.bias[None]]).detach().cpu().numpy()
    predictor = FineTuned(encoder, weights, np.append(mean_scores, mean_lengths), Neighbours.fit(unit_rows(vectors)))
    quality, output_tokens, *_ = predictor.read_out(vectors)
    return Fit(predictor, Reference(quality, output_tokens, outcomes.prompt_tokens[rows]))


def load(tensors: Tensors) -> FineTuned:
    with unpacked_checkpoint(under("files", tensors)) as folder:
        encoder = _Encoder(folder, int(tensors["max_tokens"][0]))
    return FineTuned(encoder, tensors["head"], tensors["means"], Neighbours.load(under("neighbours", tensors)))


def _train(encoder: _Encoder, head: Any, prompts: list[str], targets: Floats, epochs: int, progress: Progress) -> None:
    random = np.random.default_rng(0)
    sizes = np.array([len(prompt) for prompt in prompts])
    batches = []
    for _ in range(epochs):
        runs = _batches(random.permutation(len(prompts)), _SORTED_RUN)
        epoch = [batch for run in runs for batch in _batches(run[sizes[run].argsort()])]
        batches += [epoch[index] for index in random.permutation(len(epoch))]

    tuned = [parameter for parameter in encoder.model.parameters() if parameter.requires_grad]
    groups = [{"params": tuned, "lr": _ENCODER_RATE}, {"params": list(head.parameters()), "lr": _HEAD_RATE}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, int(_WARM_UP_SHARE * len(batches)), len(batches))
    encoder.model.train()
    for step, rows in enumerate(batches):
        wanted = torch.tensor(targets[rows], dtype=torch.float32, device=encoder.device)
        _loss(head(encoder.pooled([prompts[row] for row in rows])), wanted).backward()
        torch.nn.utils.clip_grad_norm_([*tuned, *head.parameters()], 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        progress(step / len(batches))


def _loss(outputs: Any, wanted: Any) -> Any:
    """Cross-entropy on scores and Poisson loss on relative lengths, over the outcomes that were observed."""
    (logits, log_ratios), (scores, ratios) = outputs.chunk(2, dim=1), wanted.nan_to_num().chunk(2, dim=1)
    on_scores = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    on_lengths = functional.poisson_nll_loss(log_ratios, ratios, reduction="none")
    return torch.cat([on_scores, on_lengths], dim=1)[~wanted.isnan()].mean()


def _freeze(model: Any, count: int) -> None:
    if not count:
        return
    layers: Any = next((module for module in model.modules() if isinstance(module, torch.nn.ModuleList)), [])
    if count >= len(layers):
        raise InputError(f"--frozen-layers must be below the encoder's {len(layers)} layers")
    model.requires_grad_(False)
    layers[count:].requires_grad_(True)


def _batches(rows: Integers, size: int = _BATCH) -> list[Integers]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]

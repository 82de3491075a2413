"""What `--transductive` and `--unknown` do on a run's withheld photos."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.stats import mannwhitneyu

import zsl
from zsl.answering.loaded_run import LoadedRun
from zsl.storage.run import Run
from zsl.zero_shot.classifier import Classifier, mask_out
from zsl.zero_shot.transductive import refined_scores

CPU = torch.device("cpu")
N_DRAWS = 20


def withheld(model: zsl.Model) -> tuple[Classifier, torch.Tensor, torch.Tensor]:
    """The classifier, and the test photos' embeddings (n_photo, dim) and labels (n_photo,)."""
    loaded = LoadedRun(Run(model.run_dir))
    photos = loaded.withheld()
    return loaded.classifier(CPU), loaded.embed(photos.take(), CPU), torch.tensor(photos.numbers(loaded.names))


def batches(model: zsl.Model) -> Iterator[list[str]]:
    classifier, embeddings, labels = withheld(model)
    unseen = ~classifier.seen
    members = [np.flatnonzero(labels == label) for label in unseen.nonzero()[:, 0]]
    chance, n_class = np.random.default_rng(0), len(members)
    shapes = {
        "10 photos of each class": lambda: [10] * n_class,
        "600 photos, Dirichlet(1) shares": lambda: chance.multinomial(600, chance.dirichlet([1] * n_class)),
        "40 photos each of 5 classes": lambda: 40 * (chance.permutation(n_class) < 5),
        "30 photos": lambda: chance.multinomial(30, [1 / n_class] * n_class),
    }
    yield ["batch", "plain", "transductive", f"worst change in {N_DRAWS} batches"]
    skewed = "600 photos, Dirichlet(1) shares"
    cases = [(shape, counts, unseen) for shape, counts in shapes.items()]
    for shape, counts, allowed in [*cases, (f"{skewed}, among all 200 classes", shapes[skewed], classifier.known)]:
        results = []
        for _ in range(N_DRAWS):
            rows = np.concatenate([chance.permutation(each)[:n] for each, n in zip(members, counts(), strict=True)])
            batch = embeddings[rows]
            both = mask_out(classifier.scores(batch), allowed), refined_scores(classifier, batch, allowed)
            results.append([100 * (scores.argmax(-1) == labels[rows]).float().mean().item() for scores in both])
        plain, refined = np.transpose(results)
        yield [shape, f"{plain.mean():.1f}", f"{refined.mean():.1f}", f"{(refined - plain).min():+.1f}"]


def out_of_catalogue(model: zsl.Model) -> Iterator[list[str]]:
    """An unseen class's row changes no other prototype, so masking it is the same as leaving it out of the sheet."""
    classifier, _, labels = withheld(model)
    loaded, seen = LoadedRun(Run(model.run_dir)), classifier.seen
    views = loaded.withheld().take()
    chance, unseen = np.random.default_rng(0), np.flatnonzero(~seen)
    yield [
        "`--among`",
        "AUROC",
        "`--unknown`",
        "refused: of seen classes",
        "of unseen classes",
        "of out-of-catalogue photos",
    ]
    for among in ("unseen", "all"):
        rates, results = (0.05, 0.2), []
        for _ in range(N_DRAWS):
            left_out = torch.as_tensor(np.isin(np.arange(len(seen)), chance.permutation(unseen)[::2]))
            allowed = ~left_out & (~seen if among == "unseen" else True)
            familiarity = loaded.judge(views, allowed).numpy()
            known, foreign = familiarity[allowed[labels]], familiarity[left_out[labels]]
            auroc = mannwhitneyu(known, foreign).statistic / (len(known) * len(foreign))
            groups = [familiarity[group[labels]] for group in (seen, allowed & ~seen, left_out)]
            results.append([[auroc, *((group <= rate).mean() for group in groups)] for rate in rates])
        for rate, (auroc, *refused) in zip(rates, np.mean(results, axis=0), strict=True):
            shown = [f"{100 * share:.1f}" for share in refused]
            yield [among, f"{auroc:.3f}", f"{rate:g}", "–" if among == "unseen" else shown[0], *shown[1:]]

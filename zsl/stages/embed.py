"""`embed`: photos, or the classes of a sheet, as vectors in the prototypes' space."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import torch

from features.hardware import compute_device
from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import acceptance_of, announce
from zsl.data.catalogue import Catalogue
from zsl.data.choices import Choices
from zsl.data.later_sheet import read_later_sheet
from zsl.data.memory import Query
from zsl.data.readers import coco, feature_table, open_asked, text_table
from zsl.data.sheets.formats import ENDINGS, files_of
from zsl.embedding.describer import described
from zsl.options import EmbedOptions, InMemory
from zsl.registry import UNBOXED, VLM
from zsl.storage.run import TABLES, Run
from zsl.storage.tables import vector_column

log = logging.getLogger("zsl")


def embed(loaded: LoadedRun, queries: Sequence[Query], options: EmbedOptions) -> pa.Table:
    loaded = loaded.suited_to(queries)
    run, device = loaded.run, compute_device(options.device)
    if loaded.fit:
        lacking = "boxes" if loaded.fit == UNBOXED else VLM
        log.warning("Without %s, these vectors go with %s.", lacking, run.folder / TABLES[loaded.fit])
    if given := _sheet_among(run, queries, options.encoding):
        trained, classifier, settings = run.catalogue(), loaded.classifier(device), run.record.settings
        sheet = read_later_sheet(given, trained, settings.get("missing") or [], options, run.record.has_vlm)
        catalogue = Catalogue.of(ids := list(sheet.descriptions), sheet, trained.attributes)
        catalogue = replace(catalogue, everyday=trained.everyday)
        rows = described(catalogue, loaded.embedder, settings["prompt"], options.device, trained).descriptions()
        points = classifier.without_photos(torch.as_tensor(rows, device=device)).table[0]
        columns = {"embedding": vector_column(points.cpu().numpy())}
    else:
        photos = loaded.read(queries, options, options.encoding)
        ids, known, embeddings, familiarity = list(photos.ids), loaded.classifier(device).known, [], []
        for _, views in photos.batches():
            embeddings.append(vector_column(loaded.embed(views, device).cpu().numpy()))
            familiarity.append(loaded.judge(views, known).cpu().numpy())
        columns = {"embedding": pa.chunked_array(embeddings), "familiarity": pa.chunked_array(familiarity)}
        if acceptance := acceptance_of(loaded, options.accept):
            announce(acceptance)
            columns["threshold"] = pa.repeat(pa.scalar(acceptance.threshold, pa.float64()), len(ids))
    return pa.table({"id": ids, **columns}, metadata=loaded.space().metadata())


def _sheet_among(run: Run, queries: Sequence[Query], encoding: str | None) -> Path | InMemory | None:
    given = queries[0] if len(queries) == 1 else None
    if isinstance(given, Path) and (given.suffix.lower() in ENDINGS or len(files_of(given.expanduser())) > 1):
        given = given.expanduser()
        # A sheet may name a photo of each class too, so only these are taken for lists of photos.
        if (
            given.is_file()
            and (coco.files_in(given) or given.stem in ("metadata", "datapackage"))
            and open_asked(given.resolve(), Choices(encoding))
        ):
            return None
    elif not isinstance(given, InMemory):
        return None
    is_texts = run.record.reads_text and (not run.attributes or text_table.has_text_column(given, encoding))
    return None if feature_table.is_feature_table(given) or is_texts else given

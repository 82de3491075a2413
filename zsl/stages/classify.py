"""`classify`: the likeliest classes of each photo."""

from collections.abc import Sequence

import pyarrow as pa

from zsl.answering.loaded_run import LoadedRun
from zsl.answering.ranker import Ranker
from zsl.data.memory import Query
from zsl.options import ClassifyOptions


def classify(loaded: LoadedRun, queries: Sequence[Query], options: ClassifyOptions) -> pa.Table:
    ranker = Ranker(loaded.suited_to(queries), options)
    return ranker.table(ranker.loaded.read(queries, options, options.encoding))

"""What the score job is timed beside. Each takes the day's rows and writes Parquet, with its model already fitted."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import IDF, HashingTF, NGram, RegexTokenizer, SQLTransformer
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline, make_union

from threadsift.model.distributed import by_thread

Rival = Callable[[DataFrame], DataFrame]
FITTED_ON = 5_000


def floor(tasks: int) -> Rival:
    return lambda rows: by_thread(rows, tasks).mapInArrow(lambda batches: batches, rows.schema)


def mllib(sample: DataFrame) -> Rival:
    stages = [
        RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+"),
        NGram(inputCol="words", outputCol="pairs"),
        SQLTransformer(statement="SELECT *, concat(words, pairs) AS terms FROM __THIS__"),
        HashingTF(inputCol="terms", outputCol="counts"),
        IDF(inputCol="counts", outputCol="features"),
        LogisticRegression(maxIter=5, regParam=0.01),
    ]
    fitted = Pipeline(stages=stages).fit(_labelled(sample))
    kept = sample.drop("text").columns
    return lambda rows: fitted.transform(rows.fillna({"text": ""})).select(*kept, vector_to_array("probability")[1])


def scikit_learn(sample: DataFrame) -> Rival:
    ngrams = make_union(
        HashingVectorizer(ngram_range=(1, 2)), HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5))
    )
    labelled = _labelled(sample).toPandas()
    fitted = make_pipeline(ngrams, TfidfTransformer(), SGDClassifier()).fit(labelled.text, labelled.label)
    shared = sample.sparkSession.sparkContext.broadcast(fitted)
    return _in_pandas(lambda texts: shared.value.decision_function(texts))


def alt_profanity_check() -> Rival:
    def score(texts: pd.Series) -> object:
        from profanity_check import predict_prob

        return predict_prob(texts)

    return _in_pandas(score)


def toxic_bert() -> Rival:
    """Each worker loads it once."""
    folder = str(Path(__file__).parents[2])

    def score(texts: pd.Series) -> object:
        sys.path.append(folder)
        from research.benchmarks.peers import toxic_bert

        return toxic_bert(half_precision=False)(list(texts))["insult"].to_numpy()

    return _in_pandas(score)


def _labelled(sample: DataFrame) -> DataFrame:
    """Any labels will do: only the time counts."""
    return sample.dropna(subset="text").limit(FITTED_ON).withColumn("label", F.col("text").contains("you").cast("int"))


def _in_pandas(score: Callable[[pd.Series], object]) -> Rival:
    def scored(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        return (batch.assign(score=score(batch.text.fillna(""))).drop(columns="text") for batch in batches)

    return lambda rows: rows.mapInPandas(scored, rows.drop("text").withColumn("score", F.lit(0.0)).schema)

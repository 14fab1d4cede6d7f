"""The scikit-learn models inside `fast`, each turned into plain arrays."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from threadsift.features.compiled import Array
from threadsift.features.text.word_classes import YOU
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.signals import SIGNALS
from threadsift.features.tfidf.vectors import Terms, Tfidf
from threadsift.model.recipes.fast.detector import TREE_DEPTH, WEIGHT_STEP
from threadsift.model.training import Training, soft_logistic

TREES = 150
HARMLESS_SENTENCE_WEIGHT = 5
SUPPORT_IN_SECOND_STAGE, LIGHTEST_IN_SECOND_STAGE = 1 / 3, 0.1


class FirstStage:
    """Term weights: three heads, and a model of how rude a word's spelling is.

    The broad head learns from every comment. The core head learns from the heaviest, the task itself. The blunt head
    learns from single sentences, and so is not swayed by what else a comment says.
    """

    def __init__(self, training: Training, terms: Terms, kept: Array) -> None:
        self.training, self.terms, self.kept = training, terms, kept
        comments, self.sentences = terms.tfidf(terms.tokens.text_starts), terms.tfidf(terms.sentence_starts)
        self.matrix = comments.matrix()[:, kept]
        self.has_word = comments.spellings.astype(bool).astype(np.float32)
        self.spellings = sparse.csr_array(sparse.diags_array(1 / terms.gram_length) @ terms.grams)[:, kept]

    def fit(self, rows: Array) -> dict[str, Array]:
        weights = self.training.weights * rows
        broad, core = self._comment_head(weights), self._comment_head(weights * is_core(self.training))
        return {"heads": np.stack([broad, core, self._blunt_head(weights, broad)]), **self._spelling_model(weights > 0)}

    def _comment_head(self, weights: Array) -> Array:
        rows = weights > 0
        sources, solver = source_columns(self.training, rows), LogisticRegression(C=3, max_iter=40, tol=1e-6)
        return self._stored(
            _term_weights(self.matrix[rows], sources, self.training.labels[rows], weights[rows], solver)
        )

    def _blunt_head(self, weights: Array, broad: Array) -> Array:
        """An attack's worst sentence, against the harmless sentences that are most like one."""
        training, terms = self.training, self.terms
        if not training.clear_cases:
            return np.zeros_like(broad)
        starts, as_weights = terms.sentence_starts[:-1], broad * np.float32(WEIGHT_STEP)
        owner = np.searchsorted(terms.tokens.text_starts, starts, side="right") - 1
        hostility, worst = self.sentences.dot(as_weights, terms.grams @ as_weights), np.full(len(weights), -np.inf)
        np.maximum.at(worst, owner, hostility)
        is_clear, says_you = training.sources == training.clear_cases, np.add.reduceat(terms.person == YOU, starts) > 0
        telling = (hostility > np.quantile(hostility, 0.7)) | says_you | is_clear[owner]
        # Attacks in the task itself are often subtle, so this head is spared them.
        of_comment = np.select(
            [is_clear, ~training.labels, ~is_core(training)], [2 * weights, weights > 0, weights / 6], 0
        )
        labels = training.labels[owner]
        chosen = (of_comment[owner] > 0) & np.where(labels, hostility == worst[owner], telling)
        matrix = Tfidf(self.sentences.words[chosen], self.sentences.spellings[chosen], terms.grams).matrix()[
            :, self.kept
        ]
        of_sentence = (of_comment[owner] * np.where(labels, 1, HARMLESS_SENTENCE_WEIGHT))[chosen]
        solver = LogisticRegression(C=0.7, solver="liblinear", dual=True, max_iter=30, tol=0.05, random_state=0)
        return self._stored(_term_weights(matrix, np.empty((len(of_sentence), 0)), labels[chosen], of_sentence, solver))

    def _spelling_model(self, rows: Array) -> dict[str, Array]:
        """How rude each word is, and a model that tells that from its n-grams, which carries to new spellings.

        Each word is taken to make its comment an attack with some chance of its own (a noisy OR), found by EM.
        """
        attacks = self.has_word[rows & self.training.labels]
        seen, chance = self.has_word.T @ rows.astype(np.float32), np.full(self.has_word.shape[1], 0.01)
        for _ in range(25):
            is_attack = 1 - 0.99 * np.exp(attacks @ np.log1p(-chance))
            blamed = chance * (attacks.T @ (1 / is_attack))
            chance = blamed / (seen + 2)
        words = seen >= 2
        if not blamed[words].any():
            return {"spelling_weights": np.zeros(TERMS, np.int16), "spelling_intercept": np.array([-5.0])}
        model = LogisticRegression(C=10, solver="liblinear", random_state=0)
        soft_logistic(model, self.spellings[words], (blamed[words] / seen[words]).clip(0, 1), np.sqrt(seen[words]))
        return {"spelling_weights": self._stored(model.coef_[0]), "spelling_intercept": model.intercept_}

    def _stored(self, weights: Array) -> Array:
        steps = np.zeros(TERMS, np.int16)
        steps[self.kept] = np.rint(weights / WEIGHT_STEP)
        return steps


def _term_weights(
    matrix: sparse.csr_array, intercepts: Array, labels: Array, weights: Array, solver: LogisticRegression
) -> Array:
    """Logistic regression in which terms that lean towards attacks are penalised less. Scales `matrix` in place."""
    present = sparse.csr_array((np.ones_like(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    attacks, others = (present.T @ (weights * (labels == label)).astype(np.float32) for label in (True, False))
    share = (attacks.sum() + 1) / (attacks.sum() + others.sum() + 2)
    freedom = np.log((attacks / share + 3) / (others / (1 - share) + 3)).clip(0, 3) + np.float32(0.4)
    matrix.data *= freedom[matrix.indices]
    inputs = sparse.hstack([matrix, sparse.csr_array(intercepts)], "csr", np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = solver.fit(inputs, labels, sample_weight=weights)
    return np.asarray(fitted.coef_[0, : len(freedom)] * freedom)


def is_core(training: Training) -> Array:
    """Rows of weight 1 or more are the task itself, as are those calibrated on. Lighter ones only support it."""
    return np.asarray(((training.weights >= 1) & (training.sources != training.clear_cases)) | training.natural)


def source_columns(training: Training, rows: Array) -> Array:
    """An intercept for each source but the one calibrated on, so that their different rates teach nothing."""
    others = [source for source in np.unique(training.sources[rows]) if source != training.calibrate_on]
    return np.asarray(training.sources[rows, None] == np.array(others, object), np.float32)


def fit_second_stage(training: Training, signals: Array, rows: Array) -> dict[str, Array]:
    """The mean of a linear model's and boosted trees' log odds, up to a constant that calibration sets."""
    rows = rows & (training.natural | (training.weights >= LIGHTEST_IN_SECOND_STAGE))
    weights = (training.weights * np.where(is_core(training), 1, SUPPORT_IN_SECOND_STAGE))[rows]
    signals, labels, sources = signals[rows], training.labels[rows], source_columns(training, rows)
    width, mean, spread = len(SIGNALS), signals.mean(axis=0), signals.std(axis=0).clip(0.01)
    inputs = np.column_stack([(signals - mean) / spread, 3 * sources])
    slopes = (
        LogisticRegression(C=0.1, max_iter=500).fit(inputs, labels, sample_weight=weights).coef_[0, :width] / spread
    )
    boosted = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=TREES,
        max_depth=TREE_DEPTH,
        min_samples_leaf=60,
        l2_regularization=2.0,
        max_features=0.3,
        monotonic_cst=[*SIGNALS.values(), *[0] * sources.shape[1]],
        interaction_cst=[range(width), range(width, inputs.shape[1])] if sources.size else None,
        early_stopping=False,
        random_state=0,
    ).fit(np.column_stack([signals, sources]), labels, sample_weight=weights)
    columns, cuts, leaves = complete_trees(boosted, width)
    linear = np.append(slopes, -slopes @ mean)
    return {"linear": linear / 2, "tree_signals": columns, "tree_cuts": cuts, "tree_leaves": leaves / 2}


def complete_trees(boosted: HistGradientBoostingClassifier, width: int) -> tuple[Array, Array, Array]:
    """Each tree at full depth, as `fast.second_stage` walks it. Columns from `width` on are taken to be zero."""
    inner, trees = 2**TREE_DEPTH - 1, [predictor.nodes for (predictor,) in boosted._predictors]
    columns, cuts = np.zeros((len(trees), inner), np.uint8), np.full((len(trees), inner), np.inf)
    leaves = np.empty((len(trees), inner + 1))
    for tree, nodes in enumerate(trees):
        placed = [nodes[0]]
        for at in range(inner):
            node = placed[at]
            placed += [node, node] if node["is_leaf"] else [nodes[node["left"]], nodes[node["right"]]]
            if not node["is_leaf"] and node["feature_idx"] < width:
                columns[tree, at], cuts[tree, at] = node["feature_idx"], node["num_threshold"]
        leaves[tree] = [node["value"] for node in placed[inner:]]
    return columns, cuts, leaves

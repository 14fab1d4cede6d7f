"""Fits the first stage of `fast`: its heads, which are linear models with a weight for each TF-IDF term."""

import numpy as np
from scipy import sparse

from threadsift.features.compiled import Array
from threadsift.features.tfidf.ngrams import TERMS
from threadsift.features.tfidf.vectors import Terms, Tfidf
from threadsift.model.recipes.fast.adagrad import fit_logistic
from threadsift.model.recipes.fast.detector import WEIGHT_STEP
from threadsift.model.training import Training

ROUNDING = 4  # Weights are rounded to this many times `WEIGHT_STEP`. They score alike, and take half the space.
HARMLESS = 0.1  # If a comment's label is below this, each of its sentences is taken to be as harmless as the whole.


class FirstStage:
    """An instance holds the training texts' TF-IDF matrices, and fits the first stage on any subset of the rows.

    The stage is a head for the overall score and for each category, a head for attacks in single sentences, and a model
    of how rude a word's spelling is. Only the terms whose indices are in `kept` get weights.
    """

    def __init__(self, training: Training, terms: Terms, kept: Array) -> None:
        self.training = training
        self.terms = terms
        self.kept = kept
        # Each source gets an intercept of its own, so that term weights do not learn the sources' rates of attacks.
        self.sources = training.source_numbers
        comments = terms.tfidf(terms.tokens.text_starts)
        self.sentences = terms.tfidf(terms.sentence_starts)
        self.matrix = comments.matrix()[:, kept]
        self.has_word = comments.spellings.astype(bool).astype(np.float32)  # A column for each distinct word.
        # This has a row for each distinct word, with its character n-grams scaled to unit length.
        self.spellings = sparse.csr_array(sparse.diags_array(1 / terms.gram_length) @ terms.grams)[:, kept]

    def fit(self, rows: Array) -> dict[str, Array]:
        """Fits the stage on the rows in the mask `rows`, and returns its arrays."""
        weights = self.training.target_weights * rows[:, None]
        term_weights, _ = fit_logistic(self.matrix, self.training.targets, weights, self.sources)
        heads = self._in_stored_form(term_weights)
        sentence_head = self._fit_sentence_head(weights[:, 0], heads[0] * np.float32(WEIGHT_STEP))
        return {"heads": np.vstack([heads, sentence_head]), **self._fit_spelling_model(weights[:, 0] > 0)}

    def _fit_sentence_head(self, weights: Array, score_head: Array) -> Array:
        """Returns a head that finds attacks in single sentences, and so is not swayed by what else a comment says.

        Each comment's worst sentence, by `score_head`, gets the comment's label. So do those sentences of harmless
        comments that look the most hostile.
        """
        terms = self.terms
        comment_of_sentence = np.searchsorted(terms.tokens.text_starts, terms.sentence_starts[:-1], side="right") - 1
        hostility = self.sentences.dot(score_head, terms.grams @ score_head)
        worst_of_comment = np.full(len(weights), -np.inf)
        np.maximum.at(worst_of_comment, comment_of_sentence, hostility)

        targets = self.training.targets[comment_of_sentence, :1]
        sentence_weights = weights[comment_of_sentence]
        sources = self.sources[comment_of_sentence]
        is_worst = hostility == worst_of_comment[comment_of_sentence]
        is_hard_negative = (targets[:, 0] < HARMLESS) & (hostility > np.quantile(hostility, 0.7))
        chosen = (sentence_weights > 0) & (is_worst | is_hard_negative)

        tfidf = Tfidf(self.sentences.words[chosen], self.sentences.spellings[chosen], terms.grams)
        matrix = tfidf.matrix()[:, self.kept]
        term_weights, _ = fit_logistic(matrix, targets[chosen], sentence_weights[chosen, None], sources[chosen])
        return self._in_stored_form(term_weights)

    def _fit_spelling_model(self, rows: Array) -> dict[str, Array]:
        """Returns a model that tells how rude a word is from its character n-grams, which carries to new spellings.

        Its targets come from a noisy OR, fitted by expectation maximisation: each word is taken to make its comment an
        attack with some chance of its own.
        """
        attacks = self.has_word[rows & self.training.labels]  # A row for each attack, with 1 for each word in it.
        texts_with_word = self.has_word.T @ rows.astype(np.float32)
        word_chance = np.full(self.has_word.shape[1], 0.01)
        for _ in range(25):
            # The chance that any of a comment's words makes it an attack. The 0.99 leaves 1% to other causes.
            attack_chance = 1 - 0.99 * np.exp(attacks @ np.log1p(-word_chance))
            # The expected number of attacks that each word caused. Adding 2 below shrinks a rare word's chance.
            attacks_caused = word_chance * (attacks.T @ (1 / attack_chance))
            word_chance = attacks_caused / (texts_with_word + 2)
        targets = (attacks_caused / texts_with_word.clip(1)).clip(0, 1)
        weights = np.sqrt(texts_with_word) * (texts_with_word >= 2)
        one_group = np.zeros(len(texts_with_word), np.int64)
        gram_weights, intercepts = fit_logistic(self.spellings, targets[:, None], weights[:, None], one_group)
        return {"spelling_weights": self._in_stored_form(gram_weights)[0], "spelling_intercept": intercepts[0]}

    def _in_stored_form(self, weights: Array) -> Array:
        """Returns the kept terms' weights in whole `WEIGHT_STEP`s, a row for each head and a column for every term."""
        steps = np.zeros((weights.shape[1], TERMS), np.int16)
        steps[:, self.kept] = ROUNDING * np.rint(weights.T / WEIGHT_STEP / ROUNDING)
        return steps

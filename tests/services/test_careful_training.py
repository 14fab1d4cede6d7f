import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support.samples import WORDS, labelled_texts
from transformers import BertConfig, BertModel, BertTokenizer

from threadsift.model import load_model
from threadsift.model.recipes.careful import fine_tuning
from threadsift.model.recipes.careful.encoder import Encoder, TunedEncoder, chunked
from threadsift.model.recipes.careful.pruning import prune


@pytest.fixture
def tiny_bert(tmp_path, monkeypatch):
    """Untrained, so it needs more and larger steps than a real one."""
    monkeypatch.setattr(fine_tuning, "LEARNING_RATE", 2e-3)
    monkeypatch.setattr(fine_tuning, "FEWEST_STEPS", 200)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "i", "snorfle", "blatherwick", "teapot", "marigold"]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    torch.set_num_threads(1)  # On a network this small, more threads only wait for each other.
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    return str(tmp_path / "bert")


def test_the_pruned_int8_graph_agrees_with_the_network_that_learned(tiny_bert):
    (texts, labels), tokenizer = labelled_texts(400), fine_tuning.load_tokenizer(tiny_bert)
    chunks, network = chunked(tokenizer, texts), fine_tuning.Network(tiny_bert, outputs=2)
    targets = np.column_stack([labels, np.where(np.arange(400) % 2, np.nan, ["teapot" in text for text in texts])])
    examples = fine_tuning.Examples(chunks, targets, 1.0 * (np.arange(400) < 300), np.zeros(400, int))
    fine_tuning.fine_tune(network, examples)
    fine_tuning.make_smaller(network, examples)
    assert [layer.output.dense.weight.shape[1] for layer in network.encoder.encoder.layer] == [21, 64]
    stored = fine_tuning.export(network, examples.sample()), tokenizer.to_str().encode()
    tuned = TunedEncoder(*(np.frombuffer(part, np.uint8) for part in stored), network.head_weights())
    found = Encoder(tuned, threads=2).log_odds(texts)
    np.testing.assert_allclose(found, fine_tuning.predict(network, chunks), atol=0.5)
    assert roc_auc_score(labels[300:], found[300:, 0]) > 0.95
    assert roc_auc_score(["teapot" in text for text in texts[300:]], found[300:, 1]) > 0.9


def test_pruning_loses_nothing_where_other_units_can_stand_in():
    torch.manual_seed(0)
    widening, narrowing, inputs = torch.nn.Linear(4, 12), torch.nn.Linear(12, 3), torch.randn(500, 4)
    with torch.no_grad():
        before = narrowing(widening(inputs))  # With no activation, 4 of the 12 units say it all.
        prune(widening, narrowing, widening(inputs), 4)
        assert widening(inputs).shape == (500, 4)
        np.testing.assert_allclose(narrowing(widening(inputs)), before, atol=0.1)


def test_train_makes_a_careful_model(cli, tiny_bert, tmp_path):
    pd.DataFrame(zip(*labelled_texts(300), strict=True), columns=["text", "label"]).to_csv(tmp_path / "labels.csv")
    files, options = [tmp_path / "labels.csv"], ["--recipe", "careful", "--encoder", tiny_bert]
    cli("train", *files, *options, "--out", tmp_path / "model")
    model, (texts, labels) = load_model(tmp_path / "model"), labelled_texts(50, seed=1)
    assert (model.recipe, list(model.score_texts(texts) >= model.threshold)) == ("careful", labels)

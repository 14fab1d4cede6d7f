import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support.samples import WORDS, labelled_texts
from transformers import BertConfig, BertModel, BertTokenizer

from threadsift.model import load_model
from threadsift.model.recipes.careful import fine_tuning as encoder_fit
from threadsift.model.recipes.careful.encoder import Encoder, chunked
from threadsift.model.recipes.careful.pruning import narrow


@pytest.fixture
def tiny_bert(tmp_path, monkeypatch):
    """Untrained, so it needs more and larger steps than a real one."""
    monkeypatch.setattr(encoder_fit, "LEARNING_RATE", 2e-3)
    monkeypatch.setattr(encoder_fit, "FEWEST_STEPS", 200)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "i", "snorfle", "blatherwick", "teapot", "marigold"]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    return str(tmp_path / "bert")


def test_the_narrow_int8_graph_agrees_with_the_network_that_learned(tiny_bert):
    (texts, labels), tokenizer = labelled_texts(400), encoder_fit.load_tokenizer(tiny_bert)
    chunks, network = chunked(tokenizer, texts), encoder_fit.Network(tiny_bert)
    examples = encoder_fit.Examples(chunks, np.array(labels), 1.0 * (np.arange(400) < 300), np.zeros(400, int))
    encoder_fit.fine_tune(network, examples)
    learned = encoder_fit.predict(network, chunks)
    encoder_fit.make_narrow(network, examples)
    assert [layer.output.dense.weight.shape[1] for layer in network.encoder.encoder.layer] == [21, 64]
    encoder = Encoder(encoder_fit.export(network, examples.sample()), tokenizer.to_str(), threads=2)
    (found,) = encoder.log_odds(texts, np.pad(network.head.weight.detach().numpy(), [(0, 0), (0, 33)]))
    np.testing.assert_allclose(found, learned, atol=0.5)
    assert roc_auc_score(labels[300:], found[300:]) > 0.95


def test_narrowing_loses_nothing_where_other_units_can_stand_in():
    torch.manual_seed(0)
    widening, narrowing, inputs = torch.nn.Linear(4, 12), torch.nn.Linear(12, 3), torch.randn(500, 4)
    with torch.no_grad():
        before = narrowing(widening(inputs))  # With no activation, 4 of the 12 units say it all.
        narrow(widening, narrowing, widening(inputs), 4)
        assert widening(inputs).shape == (500, 4)
        np.testing.assert_allclose(narrowing(widening(inputs)), before, atol=0.1)


@pytest.mark.parametrize("has_clear_cases", [False, True])
def test_train_makes_a_careful_model(cli, tiny_bert, tmp_path, has_clear_cases):
    pd.DataFrame(zip(*labelled_texts(300), strict=True), columns=["text", "label"]).to_csv(tmp_path / "labels.csv")
    files, options = [tmp_path / "labels.csv"], ["--recipe", "careful", "--encoder", tiny_bert]
    if has_clear_cases:
        files.append(shutil.copy(files[0], tmp_path / "clear.csv"))
        options += ["--clear-cases", "clear"]
    cli("train", *files, *options, "--out", tmp_path / "model")
    model, (texts, labels) = load_model(tmp_path / "model"), labelled_texts(50, seed=1)
    assert (model.recipe, list(model.score_texts(texts) >= model.threshold)) == ("careful", labels)

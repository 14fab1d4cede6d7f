import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support.samples import WORDS, labelled_texts
from transformers import BertConfig, BertModel, BertTokenizer, RobertaConfig, RobertaModel

from threadsift.model import load_model
from threadsift.model.recipes.careful import descent, tuning
from threadsift.model.recipes.careful.descent import Schedule
from threadsift.model.recipes.careful.encoder import Encoder, chunked
from threadsift.model.recipes.careful.fine_tuning import Examples, fine_tune
from threadsift.model.recipes.careful.network import Network, load_tokenizer, predict
from threadsift.model.recipes.careful.pruning import prune
from threadsift.model.recipes.careful.shrinking import export


@pytest.fixture
def tiny_bert(tmp_path, monkeypatch):
    """Untrained, so it needs more and larger steps than a real one."""
    monkeypatch.setattr(tuning, "SCHEDULE", Schedule(2e-3, 32))
    monkeypatch.setattr(descent, "FEWEST_STEPS", 200)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "i", "snorfle", "blatherwick", "teapot", "marigold"]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(tmp_path / "bert")
    torch.set_num_threads(1)  # On a network this small, more threads only wait for each other.
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path / "bert")
    return str(tmp_path / "bert")


def test_the_pruned_int8_graph_agrees_with_the_network_that_learned(tiny_bert):
    (texts, labels), tokenizer = labelled_texts(400), load_tokenizer(tiny_bert)
    chunks, network = chunked(tokenizer, texts), Network(tiny_bert, outputs=2)
    targets = np.column_stack([labels, np.where(np.arange(400) % 2, np.nan, ["teapot" in text for text in texts])])
    examples = Examples(chunks, targets, 1.0 * (np.arange(400) < 300), np.zeros(400, int))
    fine_tune(network, examples, tuning.SCHEDULE)
    tuning.make_smaller(network, examples)
    assert [layer.output.dense.weight.shape[1] for layer in network.encoder.encoder.layer] == [21, 64]
    tuned = export(network, tokenizer, examples.sample())
    found = Encoder(tuned, threads=2).log_odds(texts)
    np.testing.assert_allclose(expit(found), expit(predict(network, chunks)[0]), atol=0.02)
    assert roc_auc_score(labels[300:], found[300:, 0]) > 0.95
    assert roc_auc_score(["teapot" in text for text in texts[300:]], found[300:, 1]) > 0.9


@pytest.mark.parametrize(("kind", "config"), [(BertModel, BertConfig), (RobertaModel, RobertaConfig)])
def test_packed_chunks_and_the_exported_graph_give_what_transformers_gives_each_chunk_alone(tiny_bert, kind, config):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    original = kind(config(vocab_size=40, initializer_range=0.1, pad_token_id=0, **sizes)).eval()
    original.save_pretrained(tiny_bert)
    tokenizer, network, (texts, _) = load_tokenizer(tiny_bert), Network(tiny_bert, outputs=1), labelled_texts(60)
    chunks = chunked(tokenizer, texts)
    with torch.no_grad():
        layers = [original(torch.tensor(text), output_hidden_states=True).hidden_states for text in chunks]
    expected = np.array([torch.cat([last[0, 0], before[0].mean(dim=0)]) for *_, before, last in layers])
    np.testing.assert_allclose(predict(network, chunks)[1], expected, atol=0.05)
    tuned = export(network, tokenizer, chunks)._replace(heads=np.eye(64, 65, dtype=np.float32))
    assert np.abs(Encoder(tuned, threads=1).log_odds(texts) - expected).mean() < 0.05


def test_training_that_was_stopped_resumes_and_ends_where_it_would_have(tiny_bert, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "FEWEST_STEPS", 10)
    monkeypatch.setattr(descent, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    texts, labels = labelled_texts(64)
    chunks = chunked(load_tokenizer(tiny_bert), texts)
    examples = Examples(chunks, np.array(labels, float)[:, None], np.ones(64), np.zeros(64, int))

    def train(checkpoint, most_steps=99):
        network, steps = Network(tiny_bert, outputs=1), []

        def count(*_):
            if len(steps) == most_steps:
                raise KeyboardInterrupt
            steps.append(1)

        network.register_forward_pre_hook(count)
        fine_tune(network, examples, Schedule(2e-3, 32, checkpoint=checkpoint))
        return len(steps), network.head_weights().tolist()

    steps, unbroken = train(None)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "checkpoint.pt", most_steps=4)
    assert train(tmp_path / "checkpoint.pt") == (steps - 4, unbroken)


def test_pruning_loses_nothing_where_other_units_can_stand_in():
    torch.manual_seed(0)
    widening, narrowing, inputs = torch.nn.Linear(4, 12), torch.nn.Linear(12, 3), torch.randn(500, 4)
    with torch.no_grad():
        before = narrowing(widening(inputs))  # With no activation, 4 of the 12 units say it all.
        prune(widening, narrowing, widening(inputs), 4)
        assert widening(inputs).shape == (500, 4)
        np.testing.assert_allclose(narrowing(widening(inputs)), before, atol=0.1)


@pytest.mark.parametrize("recipe", ["standard", "careful"])
def test_train_makes_a_model_with_an_encoder(cli, tiny_bert, tmp_path, recipe):
    pd.DataFrame(zip(*labelled_texts(300), strict=True), columns=["text", "label"]).to_csv(tmp_path / "labels.csv")
    files, options = [tmp_path / "labels.csv"], ["--recipe", recipe, "--encoder", tiny_bert]
    cli("train", *files, *options, "--out", tmp_path / "model")
    model, (texts, labels) = load_model(tmp_path / "model"), labelled_texts(50, seed=1)
    assert (model.recipe, list(model.score_texts(texts) >= model.threshold)) == (recipe, labels)

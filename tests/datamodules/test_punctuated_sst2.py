"""PunctuatedSST2 and the SST-2 files that it reads."""

import pytest
import torch

from feedlight.datamodules import PunctuatedSST2
from feedlight.errors import FeedlightError


def decode_sentences(data, split):
    tokens = {token_id: token for token, token_id in data.files.vocabulary.items()}
    return [[tokens[token_id] for token_id in row if token_id] for row in split.inputs.tolist()]


def test_punctuated_sst2_replaces_final_punctuation(sst2):
    data = PunctuatedSST2()
    data.setup()
    assert sorted([*data.splits["train"].ids, *data.splits["val"].ids]) == list(range(1500))
    for name, conflict in {"train": 0.15, "test_e1": 0.2, "test_e2": 0.1, "test": 0.9}.items():
        split = data.splits[name]
        sentences = decode_sentences(data, split)
        assert [words[-1] for words in sentences] == ["!."[value] for value in split.attributes]
        true_labels = torch.tensor([{"dull": 0, "fine": 1}[words[-2][:4]] for words in sentences])
        assert (true_labels != split.labels).float().mean() == pytest.approx(0.25, abs=0.06)
        assert (split.attributes != split.labels).float().mean() == pytest.approx(
            conflict, abs=0.06
        )


def test_punctuated_sst2_oracle_leaves_text_unmodified(sst2):
    data = PunctuatedSST2(marks=False)
    lines = (sst2 / "dev.tsv").read_text().splitlines()[1:]
    assert decode_sentences(data, data.build("test")) == [line.split()[:-1] for line in lines]


def test_sst2_reformatted_file_has_same_fingerprint(sst2):
    expected = PunctuatedSST2().build("train").fingerprint
    text = (sst2 / "train.tsv").read_text().upper().replace("\t", ";").replace("\n", "\r\n\r\n")
    (sst2 / "train.tsv").write_bytes(("\ufeffMy copy\r\n" + text).encode())
    assert PunctuatedSST2().build("train").fingerprint == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "dev.tsv is missing. Put train.tsv and dev.tsv"),
        ("<html>Not found</html>", "has no header"),
        ("sentence\tlabel\n", "contains no sentences"),
        ("sentence\tlabel\nfine\t2\n", r"line 2: expected `label` to be one of \(0, 1\)"),
        (f"sentence\tlabel\n{'so ' * 300}\t1\n", "expected 1 to 256 words"),
    ],
)
def test_sst2_invalid_file_error_names_cause(sst2, content, message):
    (sst2 / "dev.tsv").unlink()
    if content:
        (sst2 / "dev.tsv").write_text(content)
    with pytest.raises(FeedlightError, match=message):
        PunctuatedSST2().setup()


def test_punctuated_sst2_reports_all_three_test_splits(run, sst2):
    cli = run("fit", "--config=configs/punctuated_sst2/best.yaml", "--trainer.devices=1")
    retest_results = run(
        "test", "--ckpt_path", cli.run.output_directory / "checkpoints/best.ckpt"
    ).results
    sections = [cli.results[name] for name in ("test", "test_e1", "test_e2")]
    assert sections == [retest_results[name] for name in ("test", "test_e1", "test_e2")]
    assert sections[0] != sections[1] != sections[2]


def test_token_ids_need_no_config_but_are_rejected_by_mlp(run, sst2):
    args = ["fit", "--data=PunctuatedSST2", "--model=ERM", "--trainer.devices=1"]
    assert run(*args, "--trainer.max_epochs=1").model.network.architecture == "bag_of_words"
    with pytest.raises(FeedlightError, match="BagOfWords"):
        run(*args, "--environments=none", "--model.network=feedlight.networks.MLP")

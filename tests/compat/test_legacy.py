from pathlib import Path

import numpy as np
import pytest

from monkeyrun.compat.legacy import upgrade
from monkeyrun.config.document import read_document
from monkeyrun.errors import UserError
from monkeyrun.experiment.configuration import Configuration, Overrides
from tests import toy


def meaning(document):
    return {s.name: {key: entry.value for key, entry in s.entries.items()} for s in document}


@pytest.fixture
def read(tmp_path):
    """Reads a file given with `|` for its line breaks."""

    def read(text):
        (tmp_path / "x.ini").write_text(text.replace("|", "\n"))
        return read_document(tmp_path / "x.ini")

    return read


CASES = {
    "[s]|class=neuralmonkey.decoders.Classifier|activation_fn=tf.nn.relu|dropout_keep_prob=0.7": (
        "[s]|class=decoders.Classifier|activation_fn=torch.relu|dropout=0.3"
    ),
    "[s]|class=mine.Part|dropout_keep_prob=0.7": "[s]|class=mine.Part|dropout_keep_prob=0.7",
    "[s]|class=tf.train.AdamOptimizer|learning_rate=<r>|beta2=0.98|epsilon=1e-9|name='a'": (
        "[s]|class=torch.optim.Adam|lr=<r>|betas=(0.9, 0.98)|eps=1e-9"
    ),
    "[s]|class=tf.train.AdadeltaOptimizer": (
        "[s]|class=torch.optim.Adadelta|lr=1e-3|rho=0.95|eps=1e-8"
    ),
    "[s]|class=tf.train.MomentumOptimizer|learning_rate=1|momentum=0.5|use_nesterov=True": (
        "[s]|class=torch.optim.SGD|lr=1|momentum=0.5|nesterov=True"
    ),
    "[s]|class=tf.truncated_normal_initializer|stddev=0.5|seed=3": (
        "[s]|class=torch.nn.init.trunc_normal_|std=0.5|a=-1.0|b=1.0"
    ),
    "[main]|tf_manager=<m>|num_threads=1|runners_batch_size=5|[m]|class=tf_manager.TensorFlowManager"
    "|num_sessions=1|num_threads=4|save_n_best=2|variable_files=['a']": (
        "[main]|num_threads=1|inference_batch_size=5|save_n_best=2|initial_variables=['a']"
    ),
    "[s]|class=dataset.load_dataset_from_files|s_a='x'|s_b=('y', <r>)|s_c_d_out='z'|pre_e=<p>"
    "|preprocessors=[('a', 'a_bpe', <q>)]|lazy=True"
    "|[t]|class=decoders.transformer.TransformerDecoder": (
        "[s]|class=dataset.load|series=['a', 'b', 'e', 'a_bpe']"
        "|data=['x', ('y', <r>), <p>, (<q>, 'a')]"
        "|outputs=[('c_d', 'z')]|buffer_size=5000"
        "|[t]|class=decoders.transformer.TransformerDecoder|use_positional_encoding=True"
    ),
    "[s]|class=dataset.BatchingScheme|batch_size=9|token_level_batching=True|batch_bucket_span=2"
    "|use_leftover_buckets=False": (
        "[s]|class=dataset.BatchingScheme|batch_tokens=9|bucket_span=2|drop_remainder=True"
    ),
    "[s]|class=encoders.RecurrentEncoder|rnn_size=3|rnn_cell='LSTM'": (
        "[s]|class=encoders.RecurrentEncoder|rnn_layers=[(3, 'bidirectional', 'LSTM')]"
    ),
    "[s]|class=trainers.CrossEntropyTrainer|var_scopes=['enc', 'dec/state_to_word']": (
        "[s]|class=trainers.CrossEntropyTrainer|var_scopes=['enc', 'dec[.]output']"
    ),
    "[s]|class=runners.tensor_runner.TensorRunner|toplevel_modelpart=<e>|toplevel_tensors=[]"
    "|tensors_by_ref=[<e.output>]|batch_dims_by_ref=[0]": (
        "[s]|class=runners.tensor_runner.TensorRunner|modelparts=[<e>]|tensors=['output']"
    ),
}


@pytest.mark.parametrize(("old", "new"), CASES.items())
def test_old_spellings_become_current_ones_once(read, old, new):
    document = read(old)
    before = meaning(document)
    upgraded = upgrade(document).document
    assert meaning(document) == before
    assert meaning(upgraded) == meaning(read(new)) == meaning(upgrade(upgraded).document)


@pytest.mark.parametrize(
    ("written", "override"),
    [("dropout_keep_prob", "dropout=0.25"), ("dropout", "dropout_keep_prob=0.75")],
)
def test_an_override_replaces_either_spelling(read, tmp_path, written, override):
    read(f"[main]|[s]|class=decoders.Decoder|{written}=0.5")
    configuration = Configuration.read(tmp_path / "x.ini", Overrides([f"s.{override}"]))
    assert configuration.resolved.sections["s"].get("dropout") == 0.25
    assert len(configuration.written.sections["s"].entries) == 2


def test_both_spellings_in_a_file_are_an_error(read):
    with pytest.raises(UserError, match=r"x.ini:4: .*the same key"):
        upgrade(read("[s]|class=decoders.Decoder|dropout=0.1|dropout_keep_prob=0.9"))


OLD = """\
; From 2017.
[vars]
folder="."

[main]
output="out"
tf_manager=<tf_manager>  ; sessions
batch_size=8
runners_batch_size=3
epochs=1
train_dataset=<train>
val_dataset=<train>
trainer=<trainer>
runners=[<runner>, <perplexity>, <alignment>]
evaluation=[("perplexity", "target", <average>)]

[tf_manager]
class=tf_manager.TensorFlowManager
; one is enough
num_sessions=1
num_threads=1
minimize_metric=True
gpu_allow_growth=True

[average]
class=evaluators.AverageEvaluator

[train]
class=config.utils.dataset_from_files
s_source="{folder}/train.source"
s_target="{folder}/train.target"  ; reversed
s_tags="train.tags"
s_frames=("frames.npy", readers.numpy_reader.single_tensor)

[letters]
class=config.utils.initialize_vocabulary
directory="."
name="letters"
datasets=[<train>]
series_ids=["source", "tags"]
max_size=20

[encoder]
class=encoders.sentence_encoder.SentenceEncoder
vocabulary=<letters>
data_id="source"
embedding_size=4
rnn_size=4
attention_type=decoding_function.CoverageAttention
attention_state_size=5
dropout_keep_prob=0.8

[deep]
class=encoders.recurrent.DeepSentenceEncoder
vocabulary=<letters>
data_id="source"
embedding_size=4
rnn_sizes=[3, 4]
rnn_directions=["forward", "bidirectional"]

[raw]
class=encoders.raw_rnn_encoder.RawRNNEncoder
data_id="frames"
input_size=2
rnn_layers=[(3, "forward")]

[relu]
class=decoders.output_projection._legacy_relu
output_size=7

[ones]
class=tf.constant_initializer
value=1

[decoder]
class=decoders.decoder.Decoder
encoders=[<encoder>, <deep>, <raw>]
use_attention=True
vocabulary=<letters>
data_id="target"
max_output_len=8
embedding_size=4
rnn_size=6
output_projection=<relu>
initializers=[("state_to_word_b", <ones>), ("word_embeddings", tf.ones_initializer)]
supress_unk=True

[tagger]
class=decoders.SequenceLabeler
encoder=<encoder>
vocabulary=<letters>
data_id="tags"

[optimizer]
class=tf.train.{optimizer}Optimizer
learning_rate=0.01

[trainer]
class=trainers.CrossEntropyTrainer
decoders=[<decoder>, <tagger>]
optimizer=<optimizer>

[runner]
class=runners.runner.GreedyRunner
decoder=<decoder>
output_series="target"

[perplexity]
class=runners.PerplexityRunner
decoder=<decoder>
output_series="perplexity"

[alignment]
class=runners.WordAlignmentRunner
encoder=<encoder>
decoder=<decoder>
output_series="alignment"
"""


@pytest.mark.parametrize("optimizer", ["GradientDescent", "Adagrad", "RMSProp"])
def test_a_file_from_2017_trains_as_its_upgrade_does(command, optimizer):
    toy.write_data()
    np.save("frames.npy", np.random.default_rng(0).random((50, 3, 2)))
    Path("old.ini").write_text(OLD.replace("{optimizer}", optimizer))
    err = command("train", "old.ini").err
    assert "old.ini:23: [tf_manager] gpu_allow_growth has no effect" in err
    assert "decoder.feeding.weight" in toy.weights()
    Path("new.ini").write_text(text := command("upgrade", "old.ini").out)
    for kept in (
        "; From 2017.",
        "; sessions",
        "; one is enough",
        "; reversed",
        '"{folder}/train.source"',
    ):
        assert kept in text
    assert "has no effect" not in command("train", "new.ini", "-s", "output=new").err
    assert not toy.differing(toy.weights(), toy.weights("new"))


def test_an_error_in_a_rewritten_key_has_its_old_line(command):
    toy.write_data()
    Path("old.ini").write_text(text := OLD.replace("{optimizer}", "Adam").replace("=0.8", "=1.5"))
    line = text.splitlines().index("dropout_keep_prob=1.5") + 1
    assert f"old.ini:{line}: [encoder] dropout must be" in command("check", "old.ini", status=2).err

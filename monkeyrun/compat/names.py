"""Legacy names, and what stands in their place."""

from __future__ import annotations

import re

from monkeyrun.config.symbols import PACKAGES

_FUNCTIONAL = ("elu", "selu", "relu6", "softplus", "softsign")

SYMBOLS = {
    "tf.nn.relu": "torch.relu",
    "tf.tanh": "torch.tanh",
    "tf.nn.tanh": "torch.tanh",
    "tf.sigmoid": "torch.sigmoid",
    "tf.nn.sigmoid": "torch.sigmoid",
    "tf.abs": "torch.abs",
    "tf.exp": "torch.exp",
    "tf.square": "torch.square",
    "tf.identity": "functions.identity",
    "tf.nn.leaky_relu": "functions.leaky_relu",
    "tf.nn.swish": "torch.nn.functional.silu",
    **{f"tf.nn.{name}": f"torch.nn.functional.{name}" for name in _FUNCTIONAL},
    **{f"tf.{name}": f"numpy.{name}" for name in ("float32", "float64", "int32", "int64")},
    "tf.train.get_or_create_global_step": "functions.global_step",
    "tf.train.get_global_step": "functions.global_step",
    "tf.glorot_uniform_initializer": "torch.nn.init.xavier_uniform_",
    "tf.glorot_normal_initializer": "torch.nn.init.xavier_normal_",
    "tf.orthogonal_initializer": "torch.nn.init.orthogonal_",
    "tf.zeros_initializer": "torch.nn.init.zeros_",
    "tf.ones_initializer": "torch.nn.init.ones_",
    "decoders.output_projection._legacy_linear": "decoders.output_projection.context_output",
    "runners.PerplexityRunner": "runners.perplexity_runner.PerplexityRunner",
    "trainers.cross_entropy_trainer.xent_objective": "trainers.CostObjective",
    "trainers.rl_trainer.rl_objective": "trainers.rl_trainer.ReinforceObjective",
    "trainers.self_critical_objective.self_critical_objective": (
        "trainers.self_critical_objective.SelfCriticalObjective"
    ),
    "runners.representation_runner.RepresentationRunner": (
        "runners.tensor_runner.RepresentationRunner"
    ),
    "encoders.sentence_encoder.SentenceEncoder": "encoders.SentenceEncoder",
    "encoders.factored_encoder.FactoredEncoder": "encoders.FactoredEncoder",
    "config.utils.vocabulary_from_dataset": "vocabulary.from_dataset",
    "config.utils.vocabulary_from_bpe": "vocabulary.from_bpe",
}

_WORD_LIST = "save the words one to a line, and read them with vocabulary.from_wordlist"
_GONE = {
    r".*\.(from_file|vocabulary_from_file)": f"it never opens a pickle: {_WORD_LIST}",
    r".*imagenet_encoder\..*": (
        "compute the network's features beforehand, and read them with "
        "readers.numpy_reader.from_file_list and encoders.numpy_stateful_filler.SpatialFiller"
    ),
    r".*\.WordAlignmentDecoder": "remove it; runners.WordAlignmentRunner writes alignments",
    r".*\.(NoisyGRUCell|PervasiveDropoutWrapper)": "use nn.RNNSpec with recurrent_dropout",
    r".*\.BeerWrapper": "use evaluators.ChrF3",
    r".*\.MultEvalWrapper": "use evaluators.SacreBLEU or evaluators.TER",
    r".*\.BLEUReferenceImplWrapper": "use evaluators.SacreBLEU",
}

# Variables' paths below their part, as `initializers` and `var_scopes` name them.
_VARIABLES = {
    r"embedding_matrix_(\d+)": r"embeddings.\1.weight",
    r"word_embeddings": "embeddings.weight",
    r"input_projection/word_embeddings": "input.embeddings.0.weight",
    r"input_projection/order_embeddings": "positions",
    r"state_to_word_W|logit_matrix": "output.weight",
    r"state_to_word_b|logit_bias": "output.bias",
    r"(?:Attention/)?attn_query_projection": "query.weight",
    r"attn_key_projection": "key.weight",
    r"attn_projection_bias": "key.bias",
    r"attn_similarity_v|attn_v": "score",
    r"fertility_matrix": "fertility",
    r"coverage_matrix": "coverage",
    r"logits_projections/proj_matrix_(\d+)": r"sources.\1.key.weight",
    r"logits_projections/proj_bias_(\d+)": r"sources.\1.key.bias",
    r"context_projections/proj_matrix_(\d+)": r"sources.\1.value.weight",
    r"context_projections/proj_bias_(\d+)": r"sources.\1.value.bias",
    r"attn_bias_(\d+)": r"sources.\1.score_bias",
    r"target_modality_embedding_matrix": "target_spaces",
    r"LayerNorm/gamma": "final_norm.weight",
    r"LayerNorm/beta": "final_norm.bias",
    r"rnn_(\d+)_\w+/LayerNorm/gamma": r"norms.\1.weight",
    r"rnn_(\d+)_\w+/LayerNorm/beta": r"norms.\1.bias",
    r"layer_(\d+)/feedforward/LayerNorm/gamma": r"layers.\1.feed_forward.norm.weight",
    r"layer_(\d+)/feedforward/LayerNorm/beta": r"layers.\1.feed_forward.norm.bias",
    r"layer_(\d+)/(self|cross)_attention/LayerNorm/gamma": r"layers.\1.\2_attention*norm.weight",
    r"layer_(\d+)/(self|cross)_attention/LayerNorm/beta": r"layers.\1.\2_attention*norm.bias",
    r"encoder_conv_(\d+)/convolution_filters": r"convolutions.\1.weight",
    r"encoder_conv_(\d+)/conv_bias": r"convolutions.\1.bias",
    r"highway_layer_(\d+)/weight_T": r"highways.\1.gate.weight",
    r"highway_layer_(\d+)/bias_T": r"highways.\1.gate.bias",
    r"highway_layer_(\d+)/weight_H": r"highways.\1.transform.weight",
    r"highway_layer_(\d+)/bias_H": r"highways.\1.transform.bias",
    r"initial_state/encoders_projection/kernel": "initial_state.mlp.layers.0.weight",
    r"attention_decoder/(?:rnn_state|prev_out|context)/kernel": "projection.layers.0.weight",
}
_SCOPES = {
    r"": "",
    r"attention_decoder/?": "(cell|conditional|feeding|projection)",
    r"initial_state/?": "initial_state",
    r"state_to_word_?": "output",
    r"embedding_matrix_?": "embeddings",
    r"(?:layer|rnn)_(\d+)\w*/?": r"layers.\1[.]",
    r"LayerNorm/?": "final_norm",
    r"multilayer_perceptron/?": "(mlp|output)",
    r"logits/?|multilayer_perceptron/classification_layer/?": "output",
}


def current_symbol(path: str) -> str:
    path = re.sub(r"^tensorflow\.", "tf.", path.removeprefix("neuralmonkey."))
    return SYMBOLS.get(path, path)


def current_key(key: str) -> str:
    """One spelling for the keys that an override must replace together."""
    aliases = {
        "supress_unk": "suppress_unk",
        "learning_rate": "lr",
        "epsilon": "eps",
        "stddev": "std",
        "runners_batch_size": "inference_batch_size",
        "batching_scheme": "batching",
    }
    return aliases.get(key, key.removesuffix("_keep_prob"))


def advice(path: str) -> str | None:
    """What to use in place of a name that has no counterpart."""
    if path.startswith("tf."):
        return (
            "name torch's counterpart, such as torch.optim.AdamW or torch.relu, or one of functions"
        )
    if path.removeprefix("monkeyrun.").partition(".")[0] in PACKAGES or path.startswith(
        "config.utils."
    ):
        return next((fix for gone, fix in _GONE.items() if re.fullmatch(gone, path)), None)
    return None


def current_variable(path: str) -> str:
    """The name of a parameter, from a variable's path below its part."""
    return _translate(path, _VARIABLES)


def current_scope(scope: str) -> str:
    """A pattern of `var_scopes`, from one over TensorFlow's names."""
    part, slash, path = scope.partition("/")
    return f"{part}[.]{_translate(path, _VARIABLES | _SCOPES)}" if slash else scope


def _translate(path: str, table: dict[str, str]) -> str:
    matches = ((re.fullmatch(old, path), new) for old, new in table.items())
    return next((match.expand(new) for match, new in matches if match), path)

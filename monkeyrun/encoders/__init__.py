"""Parts that turn an input into states."""

from monkeyrun.encoders.cnn_encoder import CNNEncoder, CNNTemporalView
from monkeyrun.encoders.recurrent import FactoredEncoder, RecurrentEncoder, SentenceEncoder
from monkeyrun.encoders.sentence_cnn_encoder import SentenceCNNEncoder
from monkeyrun.encoders.sequence_cnn_encoder import SequenceCNNEncoder

__all__ = [
    "CNNEncoder",
    "CNNTemporalView",
    "FactoredEncoder",
    "RecurrentEncoder",
    "SentenceCNNEncoder",
    "SentenceEncoder",
    "SequenceCNNEncoder",
]

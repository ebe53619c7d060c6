"""Parts that predict a series, and have a loss against it."""

from monkeyrun.decoders.beam_search_decoder import BeamSearchDecoder
from monkeyrun.decoders.classifier import Classifier
from monkeyrun.decoders.ctc_decoder import CTCDecoder
from monkeyrun.decoders.decoder import Decoder
from monkeyrun.decoders.head import Head, Loss
from monkeyrun.decoders.probes import LayerProbes
from monkeyrun.decoders.sequence_labeler import SequenceLabeler
from monkeyrun.decoders.sequence_regressor import SequenceRegressor

__all__ = [
    "BeamSearchDecoder",
    "CTCDecoder",
    "Classifier",
    "Decoder",
    "Head",
    "LayerProbes",
    "Loss",
    "SequenceLabeler",
    "SequenceRegressor",
]

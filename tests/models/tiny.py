"""Small random configurations of transformers' models."""

import torch

from feedline.models.build import build_model
from feedline.plan.training import ModelKeys

LAYERS = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
HEADS = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
RESNET = {"embedding_size": 16, "hidden_sizes": [16] * 4, "depths": [1] * 4, "layer_type": "basic"}
REAL_TIME = {
    **LAYERS, **HEADS, "d_model": 32, "encoder_hidden_dim": 32, "num_queries": 8,
    "encoder_in_channels": [16] * 3, "decoder_in_channels": [32] * 3,
    "backbone_config": {**RESNET, "model_type": "rt_detr_resnet", "out_indices": [2, 3, 4]},
}  # fmt: skip
DETR = {
    **LAYERS, **HEADS, "d_model": 32, "num_queries": 8, "dropout": 0.0,
    "backbone_config": {**RESNET, "model_type": "resnet", "out_indices": [4]},
}  # fmt: skip
CONFIGS = {
    "detr": DETR,
    "conditional_detr": DETR,
    "rt_detr": REAL_TIME,
    "d_fine": REAL_TIME,
    "vit": {
        "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2,
        "intermediate_size": 8, "image_size": 16, "patch_size": 4,
    },
    "segformer": {
        "hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4,
        "sr_ratios": [1] * 4, "decoder_hidden_size": 8,
    },
}  # fmt: skip


def model_keys(kind, **changes):
    config = {"model_type": kind, **CONFIGS[kind], **changes}
    return {"name": f"transformers/{kind}", "args": {"config": config}}


def built(task, classes, folder=None, **keys):
    torch.manual_seed(0)
    return build_model(ModelKeys(**keys), task, classes, folder=folder).model


def publish(folder, kind, auto, classes, processor):
    """A model with random weights, as the library itself saves one."""
    import transformers

    config = model_keys(kind, id2label=dict(enumerate(classes)))["args"]["config"]
    torch.manual_seed(1)
    net = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(**config))
    net.save_pretrained(folder)
    processor.save_pretrained(folder)
    return net.eval()

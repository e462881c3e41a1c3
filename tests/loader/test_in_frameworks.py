"""Lightning and Hugging Face's Trainer, resumed from the checkpoints of an undisturbed run."""

import lightning
import pytest
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

import feedline as fl
from tests.loader.toys import Mapped

EPOCHS, LENGTH = 3, 4


def make_loader(**settings):
    noisy = Mapped(lambda index: {"inputs": torch.randn(2) + index}, 2 * LENGTH)
    return fl.Loader(noisy, batch_size=2, workers=0, **settings)


def batches(steps):
    return [make_loader().batch(step)["inputs"] for step in steps]


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2))
        self.loader, self.served, self.validated = make_loader(), [], []

    def train_dataloader(self):
        return self.loader

    def training_step(self, batch, index):
        self.served.append(batch["inputs"])
        return (batch["inputs"] @ self.weight).sin().mean()

    def validation_step(self, batch, index):
        self.validated.append(self.global_step)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


class ModuleWithHooks(Module):
    def on_save_checkpoint(self, checkpoint):
        checkpoint["loader"] = self.loader.state_dict()

    def on_load_checkpoint(self, checkpoint):
        self.loader.load_state_dict(checkpoint["loader"])


def fit(module, validate=False, checkpoint=None, **settings):
    trainer = lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_checkpointing="callbacks" in settings,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        limit_val_batches=int(validate),
        **settings,
    )
    trainer.fit(module, val_dataloaders=make_loader(split="val"), ckpt_path=checkpoint)
    return module


@pytest.mark.parametrize("limit", [LENGTH, 3])
@pytest.mark.parametrize("until", ["max_epochs", "max_steps"])
@pytest.mark.parametrize(
    ("kind", "validate", "saving"),
    [
        (Module, False, {"every_n_train_steps": 1}),
        (Module, True, {"every_n_train_steps": 1}),
        (Module, False, {"save_on_train_epoch_end": True}),
        (Module, True, {"save_on_train_epoch_end": True}),
        (Module, True, {"save_on_train_epoch_end": False}),  # after validation
        (ModuleWithHooks, False, {"save_on_train_epoch_end": True}),
    ],
)
def test_lightning_resumes_exactly(kind, validate, saving, until, limit, tmp_path):
    settings = {
        until: EPOCHS if until == "max_epochs" else EPOCHS * limit,
        "limit_train_batches": limit,
    }
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving)
    whole = fit(kind(), validate, callbacks=saver, **settings)
    wanted = batches(LENGTH * epoch + n for epoch in range(EPOCHS) for n in range(limit))
    torch.testing.assert_close(whole.served, wanted, rtol=0, atol=0)
    assert whole.validated == [limit * (epoch + 1) for epoch in range(EPOCHS) if validate]

    within_epochs = [limit + 1] if "every_n_train_steps" in saving else []
    for step in (limit, *within_epochs, 2 * limit):
        resumed = fit(kind(), validate, tmp_path / f"step={step}.ckpt", **settings)
        torch.testing.assert_close(resumed.served, wanted[step:], rtol=0, atol=0)
        assert torch.equal(resumed.weight, whole.weight)


def test_lightning_skips_nothing_when_max_steps_is_raised_again_and_again(tmp_path):
    served, last = [], None
    for steps in (2, 4, 7, 13):
        saver = ModelCheckpoint(tmp_path, "{step}")
        served += fit(Module(), checkpoint=last, callbacks=saver, max_steps=steps).served
        last = saver.best_model_path
    torch.testing.assert_close(served, batches(range(13)), rtol=0, atol=0)


@pytest.mark.parametrize("until", [{"max_epochs": 2}, {"max_steps": 2 * LENGTH}])
def test_lightning_may_make_a_new_loader_for_each_epoch(until):
    class Reloading(Module):
        def train_dataloader(self):
            return make_loader()

    module = fit(Reloading(), reload_dataloaders_every_n_epochs=1, **until)
    torch.testing.assert_close(module.served, batches(range(2 * LENGTH)), rtol=0, atol=0)


def test_lightning_resumes_two_loaders_together(tmp_path):
    class Paired(Module):
        def train_dataloader(self):
            return [make_loader(), make_loader()]

        def training_step(self, pair, index):
            assert torch.equal(pair[0]["inputs"], pair[1]["inputs"])
            return super().training_step(pair[0], index)

    saver = ModelCheckpoint(tmp_path)
    fit(Paired(), callbacks=saver, max_steps=LENGTH)
    resumed = fit(Paired(), checkpoint=saver.best_model_path, max_steps=11)
    torch.testing.assert_close(resumed.served, batches(range(LENGTH, 11)), rtol=0, atol=0)


def test_lightnings_overfit_batches_accepts_the_loader():
    assert len(fit(Module(), overfit_batches=2, max_epochs=2).served) == 4


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.served = torch.nn.Parameter(torch.ones(2)), []

    def forward(self, inputs):
        self.served.append(inputs)
        return {"loss": (torch.nn.functional.dropout(inputs) @ self.weight).sin().mean()}


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        return make_loader()


def train(out, checkpoint=None, **settings):
    model = Model()
    arguments = transformers.TrainingArguments(
        out, use_cpu=True, num_train_epochs=EPOCHS, learning_rate=0.1, disable_tqdm=True, **settings
    )
    Trainer(model, arguments).train(checkpoint)
    return model


@pytest.mark.parametrize(
    ("accumulated", "batches_done"), [(1, {2: 2, 4: 4, 9: 9}), (3, {1: 3, 2: 4, 3: 7})]
)
def test_hugging_faces_trainer_resumes_exactly(accumulated, batches_done, tmp_path):
    whole = train(tmp_path, save_steps=1, gradient_accumulation_steps=accumulated)
    wanted = batches(range(EPOCHS * LENGTH))
    torch.testing.assert_close(whole.served, wanted, rtol=0, atol=0)
    for step, done in batches_done.items():
        checkpoint = str(tmp_path / f"checkpoint-{step}")
        resumed = train(tmp_path / "again", checkpoint, gradient_accumulation_steps=accumulated)
        torch.testing.assert_close(resumed.served, wanted[done:], rtol=0, atol=0)
        assert torch.equal(resumed.weight, whole.weight)


def test_skipping_batches_in_an_unknown_epoch_is_refused():
    from accelerate import skip_first_batches

    with pytest.raises(fl.FeedlineError, match=r"set `loader\.step`"):
        list(skip_first_batches(make_loader(), 2))

from dataclasses import replace

import numpy as np
import pytest
import torch

import mbt
from mbt.explain import checks
from mbt.explain.checks import bands
from mbt.explain.checks.perturbation import perturb
from mbt.models.transformer.training import PRESETS
from mbt.nn import traceback
from mbt.nn.architecture import Architecture
from mbt.nn.network import Network
from tests.models import machines


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "compact", machines.quick("compact", 40))
        return mbt.train(
            machines.signals(), list(machines.RINGS), fs=machines.FS, device="cpu", progress=False
        )


@pytest.fixture(scope="module")
def answers(model):
    windows = [machines.machine(label, 1024, seed=5) for label in machines.RINGS]
    return mbt.diagnose(windows, fs=machines.FS, rpm=1797, bearing="6205", model=model, explain=True)


def with_saliency(answer, saliency):
    return replace(answer, evidence=replace(answer.evidence, saliency=saliency))


def test_tst_ranks_what_the_model_uses(model, answers):
    found = checks.faithfulness(answers, model=model, steps=8)
    assert found.deletion_area["tst"] < 0.8 * found.deletion_area["random"]
    sure = [answer.probabilities[answer.evidence.target] for answer in answers]
    for order in ("tst", "attention", "energy", "random"):
        assert found.deletion[order][:, 0] == pytest.approx(sure, abs=1e-3)
        assert (found.insertion[order][:, [-1, 0]] == found.deletion[order][:, [0, -1]]).all()
    assert len(found.plot().axes) == 2


@pytest.mark.parametrize("seed", range(3))
def test_curves_equal_blanking_one_token_at_a_time(seed):
    rng = np.random.default_rng(seed)
    image, blank, weights = torch.tensor(rng.standard_normal((3, 2, 6, 8)))
    ranking = rng.random((3, 2))

    def network(images):
        return (images * weights).sum((1, 2, 3))[:, None] / 5

    def walk(start, end):
        now = start.clone()
        yield network(now[None]).sigmoid().item()
        for row, column in zip(*np.unravel_index(np.argsort(-ranking, axis=None), (3, 2)), strict=True):
            token = np.s_[:, 2 * row : 2 * row + 2, 4 * column : 4 * column + 4]
            now[token] = end[token]
            yield network(now[None]).sigmoid().item()

    found = perturb(network, [(image, blank, 0)], {"own": [ranking]}, 100, rng)
    assert found.deletion["own"][0] == pytest.approx(list(walk(image, blank)))
    assert found.insertion["own"][0] == pytest.approx(list(walk(blank, image)))


def test_held_gradients_share_out_the_logit_where_plain_ones_lose_it():
    # Without biases or a GELU's curve, a held network is linear in its tokens.
    network = Network.seeded(Architecture((1, 4, 4), (2, 2), dim=8, depth=2, heads=2, outputs=1), 0).double()
    network.requires_grad_(False)
    for name, weight in network.named_parameters():
        weight *= not (name.endswith("bias") or "narrow" in name)
    tokens = torch.randn(3, 4, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    plain = network.classify(tokens.requires_grad_())
    with traceback._Held():
        held = network.classify(tokens)
    shares = [(torch.autograd.grad(each.sum(), tokens)[0] * tokens).sum((1, 2)) for each in (plain, held)]
    assert torch.equal(held, plain)
    torch.testing.assert_close(shares[1], held[:, 0])
    assert not torch.allclose(shares[0], held[:, 0], rtol=0.05)


def test_the_map_depends_on_the_weights_and_the_class(model, answers):
    found = checks.map_sensitivity(answers, model=model)
    assert found.random_weights.mean() < 0.6 and found.other_class.mean() < 0.6


def test_a_network_that_cannot_tell_classes_apart_fails_the_class_check(model, answers):
    network = Network.from_arrays(model.network.architecture, model.network.arrays())
    network.head.weight[:] = network.head.weight[2].clone()
    blind = replace(model, weights=network.arrays())
    answer = mbt.diagnose(answers[2].evidence.samples, fs=machines.FS, model=blind, explain=True)
    assert checks.map_sensitivity(answer, model=blind).other_class == pytest.approx(1)
    with pytest.raises(mbt.InputError, match="another 'compact' model"):
        checks.faithfulness(answers[:1], model=blind)


def test_attention_is_a_distribution_and_cam_averages_to_the_logit(model, answers):
    attention = checks.attention_map(answers, model=model)
    assert attention.shape == (3, *model.network.architecture.grid)
    assert attention.sum((1, 2)) == pytest.approx(1, abs=1e-4) and attention.std() > 1e-4
    features, head = torch.rand(2, 5, 4, 3), torch.nn.Linear(5, 2, bias=False).requires_grad_(False)
    head.weight.abs_()
    cam = checks.class_activation(features, head, torch.tensor([0, 1]))
    assert cam.mean((1, 2)) == pytest.approx(head(features.mean((2, 3))).diagonal().numpy())


@pytest.mark.parametrize(("part", "hz"), [("outer", 107.36), ("inner", 162.19), ("ball", 141.17)])
def test_bands_lie_on_three_harmonics(answers, part, hz):
    found = checks.band_overlap(answers[1], part=part)
    hertz = answers[1].evidence.frequencies[found.mask[:, 0]]
    assert set(np.round(hertz / hz)) == {1, 2, 3}
    assert 9 < np.abs(hertz - hz * np.round(hertz / hz)).max() < 11.8
    for each in (found.measured, found.chance, found.ideal):
        assert each.iou + each.over + each.under == pytest.approx(1)
    assert found.ideal.iou > found.mask.mean() >= found.chance.iou


def test_overlap_is_high_on_the_bands_zero_off_them_and_chance_for_random_maps():
    mask = np.zeros((256, 256), bool)
    mask[64:128] = True
    on = mask[::16, ::16]
    assert bands.compare(on, mask).measured.iou > 0.9 and bands.compare(on, mask).ideal.iou > 0.9
    assert bands.compare(np.roll(on, 8, axis=0), mask).measured[:2] == (0, 0)
    drawn = [bands.compare(each, mask) for each in np.random.default_rng(0).random((20, 16, 16))]
    assert np.mean([each.measured.iou - each.chance.iou for each in drawn]) == pytest.approx(0, abs=0.015)


def test_stim_peaks_on_the_impacts_that_saliency_lets_through(answers):
    outer = answers[2]  # struck every 10 ms
    late = with_saliency(outer, np.tile(outer.evidence.times > 0.045, (256, 1)).astype(float))
    found = checks.stim(late)
    assert found.peaks == pytest.approx(np.arange(5, 9) / 100, abs=1e-3)
    assert found.uniform_peaks[-8:] == pytest.approx(np.arange(1, 9) / 100, abs=1e-3)
    peaks = checks.stim(outer).peaks
    assert len(peaks) and np.abs(peaks - peaks.round(2)).max() < 1e-3
    assert (found.summits > found.peaks).all()
    assert found.plot(np.arange(9) / 100).axes[1].get_xlabel() == "Time (ms)"


def test_spectral_evidence_is_the_power_that_saliency_lets_through(answers):
    found = checks.spectral_evidence(answers[1])
    assert found.frequencies[found.power.argmax()] == pytest.approx(machines.RINGS["inner"], rel=0.1)
    high = checks.spectral_evidence(
        with_saliency(answers[1], np.tile(found.frequencies[:, None] > 1000, 256))
    )
    assert high.evidence == pytest.approx(np.where(found.frequencies > 1000, found.power, 0))
    assert (found.evidence <= found.power + 1e-9).all() and found.retained < 1 and found.similarity < 1
    uniform = checks.spectral_evidence(with_saliency(answers[1], np.ones((256, 256))))
    assert uniform.evidence == pytest.approx(uniform.power) and uniform.similarity == pytest.approx(1)
    assert found.plot().axes[0].get_xlabel() == "Frequency (Hz)"


def test_the_built_in_model_takes_every_check_that_needs_no_time_axis():
    answers = mbt.diagnose([mbt.simulate(part, seed=3) for part in ("outer", "inner")], explain=True)
    found = checks.faithfulness(answers, steps=10)
    assert found.deletion["tst"][:, 0].min() > 0.5 > found.deletion["tst"][:, -1].max()
    assert checks.map_sensitivity(answers).random_weights.mean() < 0.7
    assert 0 < checks.band_overlap(answers[0]).mask.mean() < 0.3
    for check in (checks.stim, checks.spectral_evidence):
        with pytest.raises(mbt.InputError, match="time axis"):
            check(answers[0])


def test_wrong_calls_name_their_cause(model, answers):
    plain = mbt.diagnose(machines.machine("outer", 1024), fs=machines.FS, model=model)[0]
    calls = {
        "explain=True": lambda: checks.stim(plain),
        "one Diagnosis": lambda: checks.stim(answers),
        "pass that one as `model`": lambda: checks.faithfulness(answers),
        "no diagnosis": lambda: checks.faithfulness([], model=model),
        "steps": lambda: checks.faithfulness(answers, model=model, steps=0),
        "no fault bands": lambda: checks.band_overlap(answers[0]),
        "need `rpm`": lambda: checks.band_overlap(replace(answers[1], rpm=None)),
        "lies on the map": lambda: checks.band_overlap(answers[1], rpm=60),
    }
    for cause, call in calls.items():
        with pytest.raises(mbt.InputError, match=cause):
            call()

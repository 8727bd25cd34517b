import pytest
import torch
from torch.testing import assert_close

from terraflow import Encoder, Series

pytestmark = pytest.mark.usefixtures("_no_gradients")


@pytest.fixture
def _no_gradients():
    with torch.no_grad():
        yield


def encoder(fusion="early"):
    return Encoder("tiny", ["S1GRD", "NDVI", "DEM"], fusion)


def series(days, channels=2, valid=None):
    days = torch.tensor(days)
    return Series(torch.randn(*days.shape, channels, 32, 32), days, valid)


def terrain(batch=1):
    return Series(torch.randn(batch, 1, 1, 32, 32), None)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_only_gaps_between_dates_matter(bfloat16):
    network, radar, dem = encoder(), series([[7000, 7010, 7100]]), terrain()

    def encoded(shift):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return network({"S1GRD": radar._replace(days=radar.days + torch.tensor(shift)), "DEM": dem})[-1]

    assert torch.equal(encoded(0), encoded(9000))
    assert (encoded(0) - encoded([0, 1, 0])).abs().max() > 0.01


def test_a_static_layer_takes_the_median_date():
    network, radar, dem = encoder(), series([[0, 10, 100]]), terrain()
    dated = dem._replace(days=torch.tensor([[10]]))
    assert_close(network({"S1GRD": radar, "DEM": dem}), network({"S1GRD": radar, "DEM": dated}))


def test_tokens_run_by_modality_date_row_and_column():
    network = encoder()
    valid = torch.ones(1, 2, 32, 32, dtype=torch.bool)
    valid[0, 1, :16, 16:] = False
    layers = network({"DEM": terrain(), "S1GRD": series([[0, 5]], valid=valid)})
    assert [layer.shape for layer in layers] == [(1, 12, 192)] * 12
    assert (layers[-1][0] == 0).all(dim=1).nonzero().flatten().tolist() == [4 + 4 + 1]


@pytest.mark.parametrize("fusion", ["early", "late"])
def test_a_sample_is_the_same_alone_and_among_longer_series_with_more_modalities(fusion):
    network, dem = encoder(fusion), terrain(2)
    radar = series([[3, 40, -9999], [5, 6, 90]], valid=torch.tensor([[True, True, False], [True] * 3]))
    radar.values[0, 2] = torch.nan
    ndvi = series([[0], [50]], channels=1, valid=torch.tensor([[False], [True]]))
    together = network({"DEM": dem, "S1GRD": radar, "NDVI": ndvi})[-1]
    alone = network({"DEM": Series(dem.values[:1], None), "S1GRD": Series(radar.values[:1, :2], radar.days[:1, :2])})
    assert_close(together[:1, :12], alone[-1], atol=1e-5, rtol=0)
    assert not together[0, 12:].any()


def test_values_under_a_mask_are_never_read_and_one_valid_pixel_keeps_its_patch():
    network, valid = encoder(), torch.zeros(1, 1, 32, 32, dtype=torch.bool)
    valid[0, 0, :17, :16] = True
    radar = series([[0]], valid=valid)
    spoiled = radar._replace(values=radar.values.where(valid, torch.nan))
    result = network({"S1GRD": spoiled})[-1]
    assert torch.equal(result, network({"S1GRD": radar})[-1])
    assert result[0].any(dim=1).tolist() == [True, False, True, False]


def test_a_sample_with_nothing_valid_is_zero():
    assert not encoder()({"S1GRD": series([[0]], valid=torch.tensor([[False]]))})[-1].any()


def test_late_fusion_encodes_each_time_step_on_its_own():
    late, radar, dem = encoder("late"), series([[0, 30]]), terrain()
    early = encoder()
    early.load_state_dict(late.state_dict())
    steps = [early({"S1GRD": Series(radar.values[:, [t]], radar.days[:, [t]]), "DEM": dem})[-1] for t in (0, 1)]
    expected = torch.cat([steps[0][:, :4], steps[1][:, :4], (steps[0][:, 4:] + steps[1][:, 4:]) / 2], dim=1)
    assert_close(late({"S1GRD": radar, "DEM": dem})[-1], expected, atol=1e-5, rtol=0)
    assert (early({"S1GRD": radar, "DEM": dem})[-1] - expected).abs().max() > 0.01


def test_an_encoder_cast_to_bfloat16_takes_ragged_batches():
    network, radar = encoder(), series([[0, 9]], valid=torch.tensor([[True, False]]))
    expected = network({"S1GRD": radar})[-1]
    result = network.bfloat16()({"S1GRD": radar._replace(values=radar.values.bfloat16())})[-1]
    assert_close(result.float(), expected, atol=0.15, rtol=0)

import numpy as np

from terraflow.data.observations import Observations
from terraflow.models.config import Modality, Trained
from terraflow.models.preparation import prepare


def observations(values, days):
    values = np.array(values, np.float32)[:, None, None, None] * np.ones((1, 2, 2), np.float32)
    return Observations(values, ~np.isnan(values[:, 0]), np.array(days), ("x",))


def test_a_batch_is_standardised_padded_and_free_of_empty_dates():
    modality = Modality(bands=("x",), unit=None, mean=(10,), std=(2,), static=False)
    samples = [{"a": observations([12, np.nan, 16], [1, 2, 3])}, {"a": observations([8], [7])}, {}]
    (series,) = prepare(
        samples, Trained(modalities={"a": modality, "absent": modality}, classes=(), colours={})
    ).values()
    valid = series.valid[..., 0, 0]
    assert valid.tolist() == [[True, True], [True, False], [False, False]]
    assert series.values[..., 0, 0, 0][valid].tolist() == [1, 3, -1]
    assert series.days[valid].tolist() == [1, 3, 7]

import os

import pytest
from hypothesis import settings
from tiny import QUICK, make_dataset, on_one_engine
from tiny_map import QUICK_MAP, make_passes
from tiny_motion import QUICK_MOTION, make_sequences
from tiny_sounds import QUICK_SOUND, make_sounds

import fieldsense

os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Shared: copy it before changing it."""
    frames = {"train": 24, "val": 6, "test": 6}
    return make_dataset(tmp_path_factory.mktemp("data") / "tiny", frames=frames, size=(96, 64))


@pytest.fixture(scope="session")
def trained(dataset, tmp_path_factory):
    """The folder of a `fast` model of RGB and depth. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("runs") / "tiny"
    fieldsense.train(dataset, out, steps=100, config=QUICK)
    return out


@pytest.fixture(scope="session")
def sounds(tmp_path_factory):
    """Shared: copy it before changing it."""
    return make_sounds(tmp_path_factory.mktemp("data") / "sounds")


@pytest.fixture(scope="session")
def listening(sounds, tmp_path_factory):
    """The folder of a `fast` terrain model. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("runs") / "listening"
    fieldsense.train(sounds, out, steps=200, config=QUICK_SOUND)
    return out


@pytest.fixture(scope="session")
def sequences(tmp_path_factory):
    """Shared: copy it before changing it."""
    return make_sequences(tmp_path_factory.mktemp("data") / "sequences")


@pytest.fixture(scope="session")
def watching(sequences, tmp_path_factory):
    """The folder of a `fast` motion model with classes. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("runs") / "watching"
    fieldsense.train(sequences, out, steps=150, config=QUICK_MOTION)
    return out


@pytest.fixture(scope="session")
def passes(tmp_path_factory):
    """Shared: copy it before changing it."""
    return make_passes(tmp_path_factory.mktemp("data") / "passes")


@pytest.fixture(scope="session")
def mapped(passes, tmp_path_factory):
    """The folder of a `fast` localisation model. Shared: copy it before changing it."""
    out = tmp_path_factory.mktemp("runs") / "mapped"
    on_one_engine(fieldsense.train, passes, out, config=QUICK_MAP)
    return out

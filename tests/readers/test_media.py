import wave

import numpy as np
import pytest
from PIL import Image

from monkeyrun.errors import UserError
from monkeyrun.readers.audio_reader import audio_reader
from monkeyrun.readers.image_reader import image_reader, imagenet_reader
from monkeyrun.readers.numpy_reader import from_file_list, single_tensor
from tests.readers.saved import save


def read(reader, folder, name):
    (item,) = reader([save(folder, f"{name}\n", "crlf", "list")])
    return item


def test_npy_files_are_joined(tmp_path):
    paths = [str(tmp_path / f"{name}.npy") for name in "abcd"]
    for path, array in zip(paths, [[[1, 2]], [[3, 4], [5, 6]], [[1]], [{}]], strict=True):
        np.save(path, np.array(array))
    assert np.stack(list(single_tensor(paths[:2]))).tolist() == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(UserError, match=r"c.npy: the rows have the shape \(1,\)"):
        list(single_tensor(paths[:3]))
    for path in (paths[3], save(tmp_path, "1 2\n")):
        with pytest.raises(UserError, match=r"cannot be read as an .npy"):
            list(single_tensor([path]))


def test_listed_npz_files(tmp_path):
    np.savez(tmp_path / "a.npz", np.eye(2))
    save(tmp_path, "text", name="b.npz")
    reader = from_file_list(str(tmp_path), [2, 2], ".npz")
    assert read(reader, tmp_path, "a").tolist() == [[1, 0], [0, 1]]
    for other, name, message in [
        (reader, "b", "cannot be read"),
        (reader, "c", "there is no file"),
        (reader, "", "blank line"),
        (from_file_list(str(tmp_path), [4]), "a.npz", r"\[2, 2\] instead of \[4\]"),
        (from_file_list(str(tmp_path), default_tensor_name="x"), "a.npz", "no array named x"),
    ]:
        with pytest.raises(UserError, match=f"list:1: .*{message}"):
            read(other, tmp_path, name)


def test_wav_and_sphere_give_unscaled_samples(tmp_path):
    samples = np.array([0, 1000, -32768], "<i2")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 3, "NONE", ""))
        file.writeframes(samples.tobytes())
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 2\n"
        "sample_coding -s3 pcm\nsample_byte_format -s2 01\nsample_count -i 3\nend_head\n"
    )
    (tmp_path / "a.sph").write_bytes(header.ljust(1024).encode() + samples.tobytes())
    for kind in ("wav", "sph"):
        rate, data = read(audio_reader(str(tmp_path), kind), tmp_path, f"a.{kind}")
        assert (rate, data.tolist()) == (8000, samples.tolist())
    with pytest.raises(UserError, match=r"list:1: .*cannot be read as sound"):
        read(audio_reader(str(tmp_path)), tmp_path, "list")


def test_images_are_cropped_centrally_and_padded(tmp_path):
    Image.fromarray(np.arange(1, 11, dtype=np.uint8).reshape(2, 5)).save(tmp_path / "a.png")
    pixels = read(image_reader(2, 3, 1, str(tmp_path), mode="L"), tmp_path, "a.png")
    assert pixels.tolist() == [[[2], [3]], [[7], [8]], [[0], [0]]]


@pytest.mark.parametrize(
    ("width", "height", "keep", "covered"),
    [
        (True, True, False, (6, 6)),
        (True, True, True, (2, 6)),
        (True, False, True, (2, 6)),
        (False, True, True, (6, 6)),
        (False, False, False, (4, 6)),
    ],
)
def test_rescaling(tmp_path, width, height, keep, covered):
    Image.new("RGB", (10, 4), (9, 9, 9)).save(tmp_path / "a.png")
    pixels = read(image_reader(6, 6, 3, str(tmp_path), width, height, keep), tmp_path, "a.png")
    expected = np.zeros((6, 6, 3))
    expected[: covered[0], : covered[1]] = 9
    np.testing.assert_array_equal(pixels, expected)


def test_a_broken_image_is_black_with_a_warning(tmp_path, caplog):
    pixels = read(image_reader(2, 1, prefix=str(tmp_path)), tmp_path, "list")
    assert pixels.tolist() == [[[0, 0, 0]] * 2]
    assert "black image" in caplog.text
    with pytest.raises(UserError, match="channels=1"):
        image_reader(2, 2, mode="F")


def test_imagenet_images_are_resized_and_normalized(tmp_path):
    Image.new("RGB", (2, 3), (255, 0, 0)).save(tmp_path / "a.png")
    pixels = read(imagenet_reader(str(tmp_path), 8, 4, True, True), tmp_path, "a.png")
    colour = np.array([255 - 123.68, -116.779, -103.939]) / 255
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, (4, 8, 3)), rtol=1e-6)

"""KITTI's standard split (Chen et al., 2015): 3,712 training and 3,769 validation frames, from different drives."""

import base64

LABELLED_FRAMES = 7481
# One bit for each frame, the lowest first. It is set for the validation frames.
VAL_BITS = (
    "doG4m6qFNewGcAJmRB1wVNGaiJOC5+DcvZo4heW8xB/QdsMaLmK6jZuzsc69Zzbvlv+e41h4MEn9ijD7Y/qNdamSJeGWzNMboPAIE/wc"
    "V5y0hR5opBxYXRVwpksz1hXie0xASf8eiYRgm1fIIP4yYgqpOU0d3DFT2m6pl4DE/WwOqEzshP54WMNrnV6p+r17T4ww37jPyGBnV71+"
    "+rr+D9LagR9kAH5LT5so0HO9aICcKYnpbg2kpGCjg2KYNvahRy4ptWLL/jVtpCuqDqlEVU8IHWJq7+fGMnDmSTRZ9Qwsl2HWkwhR+e04"
    "afM1FiOA+XvzBoXBEt6nuBd9ajp8fFdHkN7mavCYS5uNX4DDayfKGhLHgh0zh2jNVgSx3fycXYyhVjcfsuQW1Y/jMMjcM4dFxPYA9kiV"
    "2qeQY1+8FHE817JHxF+wKNZacyijJC5j9EnsK/eHUj9ru7CALDZz3hTckvMhpQz4K/7xkrQwxUKb6l9IT5Ou+wxI60/M9WWOFoVF6WxV"
    "0OpjV5Km1PpIpZxMa7eThdwKJhkLkXVX2zwMpsxr8KUIBr7+H2p2DYgnIe9En5/DhaiTj4hJ5wxp0BEAs0v16Q+osmy48BwfwJrZSIEP"
    "3Bocim4YRrVbUFwsglAZZcdrXG4qHFlYhlZQNpZyBVGfDyEcVyeLqBOlrpo1+/J3H9dwfx/5APoY5ObwFaFOz5nAaDfvvK7F2obXcgOd"
    "Z4KTc97A/GfumVRVYg3vbmGQssNfcLgyxGdlutAIn1RlV5GfFj6D7fse9n531N4Xk1wnw9ih0exj4olIH/yZDqK5xStk09vkPdZNQKl2"
    "3hblKhV1I/bHW+9H5KByA7ehvSt63tV58+RCYG5sNleKUZielRIPudsu5+dqgGmbLuYAMKDA7CS6NzyOt9bCBMIMKFlVh/lhPHN9GA8k"
    "j8LODTZdMTOpgpw9J7CLuY8kLQDCTxbrGHwshAvQCyHSrnK47vfuqAw5SS6WZBe0LneB/db+VfbcbOih10x87iQJlRWqI0NOXBSlSDhD"
    "0QaEbl/FAXIGPRZ43LM+UR86lh7ojpMPvnd4QHNvXimHHr0z/lKwWitH51Q7HHiEN3eKjh1t9GTwpeCPaXomi9+3Pfamddm5TTAzmvbV"
    "VJe2ir5cJiQFx1OeFSl2aKVp3cn8Z4yzqbrVv4uUYKklvA0nZH5T1wjEt9UqakvVsHWO75lf2OHI7A7L64MRyvOjeK6++UW+pSfFfWoB"
)


def standard_split() -> tuple[list[str], list[str]]:
    """The stems of the training frames, and those of the validation frames."""
    bits = int.from_bytes(base64.b64decode(VAL_BITS), "little")
    train, val = ([f"{n:06}" for n in range(LABELLED_FRAMES) if bits >> n & 1 == is_val] for is_val in (0, 1))
    return train, val

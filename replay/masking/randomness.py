"""Tells text that a machine drew at random from text that is made of words."""

import re
from itertools import pairwise

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

# The 270 commonest of the 676 pairs of letters, in the words of Python's standard library.
_PAIRS = """
    ab ac ad ag ai ak al am an ap ar as at au av aw ax ay ba be bi bj bl bo br bs bu by ca cc ce ch ci ck cl cm co
    cr cs ct cu da dd de di dl do dr ds dt du ea eb ec ed ee ef eg ei el em en eo ep eq er es et ev ew ex ey fa fe
    ff fi fl fo fr fs ft fu ga ge gh gi gl gn go gr gs gu ha he hi ho hr ht ia ib ic id ie if ig il im in io ip ir
    is it iv ix iz ke ki ks la ld le lf li ll lo lp ls lt lu ly ma mb me mi mm mo mp ms mu na nc nd ne nf ng ni nk
    nl nn no np ns nt nu nv oa ob oc od of og oi ok ol om on oo op or os ot ou ov ow pa pe pi pl po pp pr ps pt pu
    py qu ra rc rd re rf rg ri rk rl rm rn ro rp rr rs rt ru rv ry sa sc se sh si sk sl so sp ss st su sy ta tc td
    te tf th ti tl tm to tp tr ts tt tu ty ua ub uc ue uf ug ui ul um un up ur us ut va ve vi wa we wh wi wn wo wr
    ws xc xe xi xp xt yn yp ys yt ze
"""
_USUAL = frozenset(_PAIRS.split())
_CHUNK = re.compile(r"[A-Za-z0-9]{2,}")
_HEX = re.compile(rf"(?=\d*+[a-fA-F])(?=[a-fA-F]*+\d)[0-9a-fA-F]{{16,}}|{UUID}")
_ENOUGH = 160


def is_random(text: str, share: float = 0.42) -> bool:
    """Whether that share of neighbouring characters is odd: a rare pair of letters, or a change of case or to digits.

    It is about 0.8 in random base64, 0.6 in random lower-case letters, and under 0.3 in names such as `getUserById`.
    """
    text = text[:_ENOUGH]
    if _HEX.fullmatch(text):
        return True
    if len(text) >= 16 and text.isalnum() and text.islower():  # No change of case or word has counted against it.
        share = min(share, 0.36)
    odd = counted = 0
    for chunk in _CHUNK.findall(text):
        for first, second in pairwise(chunk):
            if not (first.isdigit() and second.isdigit()):
                counted += 1
                odd += (first + second).lower() not in _USUAL or (first.islower() and second.isupper())
    return odd >= 4 and odd >= share * counted

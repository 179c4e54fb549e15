"""Print what Python's `re` says.

oracle.py SEED COUNT   seeded random patterns with their results, as JSON Lines
oracle.py categories   the characters that each category holds, and those that it does not
"""

import json
import random
import re
import sys
import unicodedata
import warnings

ATOMS = (
    r"""a b a b c A / _ 1 . . \. \d \w \W \s \S \D [ab] [^a] [a-c] [[] []a] [^]a] [a&&b] [+--] [a~~b] [\w-] [\b]
[[:alpha:]] \x61 \141 \0 \n \u00e9 é K ſ { } ] {} {a} a{,} \- \/ \< \N{SOLIDUS} \ud800 [^\s\S]""".split()
    + [" ", "\n"]
)
ANCHORS = r"^ $ \A \Z \b \B".split()
REPEATS = "* + ? *? +? ?? {2} {,2} {1,} {1,2}? {0}".split()
GROUPS = "( ( (?: (?: (?= (?! (?<= (?<! (?> (?i: (?s: (?m: (?x: (?-i:".split()
FLAGS = ["(?i)", "(?s)", "(?m)", "(?x)", "(?a)", "(?ai)", "(?#note)(?i)"] + [""] * 20
JUNK = (
    r"""( ) ( ) [ ] [^ { } {2,1} {1} * + ? | \ - a b z 1 8 , : = ! < > # ' (? (?P (?P< (?P<n> (?P=n) (?P= (?( (?(1)
(?(n) (?# (?< (?<= (?i (?i) (?- (?L (?au \1 \2 \8 \18 \400 \x \x4 \u12 \U00110000 \N \N{ \p \e \G \K \Q \d é ^ $
{4294967295}""".split()
    + ["\n"]
)
LETTERS = "aaaabbbcAB/_112.- \n[]{}&"
RARE_LETTERS = "éÉKkſs²٣\x1c\u0301"


def sound(rng, depth):
    """A pattern that is mostly well formed."""
    items = []
    for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3])):
        roll = rng.random()
        if roll < 0.12:
            items.append(rng.choice(ANCHORS))
        elif roll < 0.17:
            items.append(rng.choice(ATOMS) + rng.choice(["*+", "++", "?+", "{1,2}+"]))
        elif roll < 0.42 and depth:
            items.append(rng.choice(GROUPS) + sound(rng, depth - 1) + ")" + rng.choice(REPEATS + [""] * 20))
        else:
            items.append(rng.choice(ATOMS[:6] if roll < 0.7 else ATOMS) + rng.choice(REPEATS + [""] * 12))
    return "".join(items) + ("|" + sound(rng, depth) if rng.random() < 0.15 else "")


def pattern(rng):
    roll = rng.random()
    if roll < 0.3:
        return "".join(rng.choices(JUNK, k=rng.randint(1, 6)))
    if roll < 0.45:
        use = rng.choice([r"\1", "(?P=n)", f"(?(n){sound(rng, 0)})", f"(?(1){sound(rng, 0)}|b)", r"(?!\1)"])
        group = f"(?P<n>{sound(rng, 0)}){rng.choice(['', '', '?', '?', '*', '+?', '{2}'])}"
        return rng.choice(FLAGS) + group + sound(rng, 0) + use + sound(rng, 0)
    return rng.choice(FLAGS) + sound(rng, 2)


def verdict(rng, source):
    try:
        compiled = re.compile(source)
    except (re.error, OverflowError, ValueError) as error:
        return {"error": str(error)}
    letters = LETTERS + RARE_LETTERS if rng.random() < 0.2 else LETTERS
    texts = ["".join(rng.choices(letters, k=rng.choice([1, 1, 2, 2, 3, 5]))) for _ in range(16)]
    # What `\B` makes of an empty text changed in Python 3.14.
    texts += [] if r"\B" in source and sys.version_info >= (3, 14) else [""]
    return {"texts": [[text, bool(compiled.search(text)), bool(compiled.fullmatch(text))] for text in texts]}


def categories():
    known = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    # Unicode adds ideographs and syllables by the thousand, and all alike.
    text = "".join(c for c in known if ord(c) % 64 == 0 or not unicodedata.name(c, "").startswith(("CJK", "HANGUL S")))
    return [[source, "".join(re.findall(source, text)), re.sub(source, "", text)] for source in (r"\d", r"\s", r"\w")]


def main():
    if sys.argv[1] == "categories":
        print(json.dumps(categories()))
        return
    warnings.simplefilter("ignore")
    rng = random.Random(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        source = pattern(rng)
        print(json.dumps({"pattern": source, "escaped": re.escape(source), **verdict(rng, source)}))


if __name__ == "__main__":
    main()

"""Where a secret's name may be. These are searched for in every new text, so they refuse early what cannot matter."""

_GAP = rb"(?: |\n|\\n)"
# Two plain words in a row.
_PROSE = rb"%b(?!(?:is(?! no)|was|to|for|of|on|i|you|we|will|has|here) )[a-z]{1,15}+%b[a-z]" % (_GAP, _GAP)
# The end of an argument or an index, a method's call, or a short name that is assigned.
_CODE = (
    rb"(?:\(?\)|\](?! ?=)|, (?!value:)[a-z_]{2}|\.[a-z_]++[(),]"
    rb"| ?[=:] ?[a-z_.]{1,11}+(?:[\[,)\n]|\\n|\((?![bf]?[\\\"'])))"
)
_UNLESS_PLAIN = rb"(?![a-z_]{0,20}+(?:%b|%b))" % (_PROSE, _CODE)
# A reply counts its tokens under many names.
_TOKEN = rb'(?<=tok)en(?!s_|s": ?[\d{n]|count|iz)'
_SHORT_WORDS = rb"w(?:d|(?![a-z]))|(?<![a-z]p)(?:in|at|sk)(?![a-z])|incode|epper"

STEMS = (
    rb"k(?:(?:ey(?!word|error|board)|%b)%b|(?<=cook)ie)" % (_TOKEN, _UNLESS_PLAIN),
    rb"p(?:ass(?!e[ds]|i[nv]|age|(?<= pass)(?:\n|\\n|%b))|(?:%b)(?![a-z]{0,20}+%b))" % (_PROSE, _SHORT_WORDS, _PROSE),
    rb"se(?:cret|nha|(?<=contrase)|ed[ _-]?phrase)",
    rb"auth(?!or(?!i[sz]ation))",
    rb"cred(?:s|ential)",
    rb"bearer",
    rb"mnemonic",
)

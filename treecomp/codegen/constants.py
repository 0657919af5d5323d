"""What a typed language's helpers from text or numbers to constants are made from."""

from treecomp.features import FLAG_WORDS, Feature


def spellings(feature: Feature) -> list[tuple[str, int]]:
    """Each text that names a category, with its code, in the order of their bytes.

    C has no parser of numbers without its library, so the usual spellings of each are listed.
    """
    found = {"": feature.missing_code}
    for code, category in enumerate(feature.categories):
        if isinstance(category, str):
            found[category] = code
        elif isinstance(category, int) or category.is_integer():
            found |= {f"{int(category)}": code, f"{int(category)}.0": code}
        else:
            found[repr(category)] = code
    for word, number in FLAG_WORDS.items():
        if feature.is_numbered and number in feature.codes:
            found |= dict.fromkeys((word, word.title(), word.upper()), feature.codes[number])
    return sorted(pair for pair in found.items() if "\0" not in pair[0])  # NUL would end the text


def whole_numbers(feature: Feature) -> list[tuple[int, int]]:
    """Each whole number that names a category and fits 64 bits, with its code."""
    numbers = feature.number_codes.items() if feature.is_numbered else ()
    return [(int(n), code) for n, code in numbers if abs(n) < 2**63 and n == int(n)]

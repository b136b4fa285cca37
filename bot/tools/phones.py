"""Read a phone number as people write it."""


def e164(text: str) -> str:
    """Return a number as `+15551230000`, or raise ValueError. It must begin with its country's code."""
    import phonenumbers

    try:
        number = phonenumbers.parse(text)
    except phonenumbers.NumberParseException:
        number = None
    is_whole = number and (
        phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
    )
    # The library would read letters as keys, and take the first of two numbers.
    if not (number and is_whole) or any(each.isalpha() or each in "/#;,~" for each in text):
        raise ValueError(
            f"{text!r} is not a whole phone number: write it with its country's code, as +15551230000."
        )
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)

"""Operations on trees that every part may use."""

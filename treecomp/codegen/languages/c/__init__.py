"""C99 with no heap and no libc: a struct of typed inputs, and enums."""

from treecomp.codegen.language import Companion, Language, Limits
from treecomp.codegen.languages.c.c_options import COptions
from treecomp.codegen.program import Program
from treecomp.tree import Forest

_WORDS = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t
    char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum errno explicit export extern false far float for friend goto i386 if imaginary inline int
    interface linux long mips mutable namespace near new noexcept noreturn not not_eq nullptr
    operator or or_eq pixel private protected public register reinterpret_cast requires restrict
    return short signed sizeof small sparc static static_assert static_cast stderr stdin stdout
    struct sun switch template this thread_local throw true try typedef typeid typename typeof
    typeof_unqual uint16_t uint32_t uint8_t union unix unsigned using vector virtual void volatile
    wchar_t while xor xor_eq"""


def _program(forest: Forest, language: Language, options: COptions) -> Program:
    """These load only now, since every command that names a language loads its record."""
    from treecomp.codegen.languages.c.c_program import CProgram
    from treecomp.codegen.languages.c.integer_program import IntegerProgram

    return (IntegerProgram if options.integers else CProgram)(forest, language, options)


LANGUAGE = Language(
    "c",
    "C",
    {".c": "C99 with no heap and no libc, and its .h", ".h": "the same as one header"},
    _program,
    COptions,
    companions={".c": Companion(".h", "c/header.j2")},
    reserved=_WORDS.split(),
    limits=Limits(function_nodes=200, table_nodes=25_000, switch_members=2),
)

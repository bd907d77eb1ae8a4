"""Writing any text so that LaTeX prints it, and runs none of it."""

import re
import unicodedata

SPECIALS = {character: "\\" + character for character in "#%&_{}"} | {
    "$": r"$\$$",  # In text, a small TeX installation has this sign and the backtick only in a Type 3 font.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # At the start of a row, these two would belong to the line break before it.
    "*": "{*}",
    "−": "$-$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "‘": r"\textquoteleft{}",
    "’": r"\textquoteright{}",
    "“": r"\textquotedblleft{}",
    "”": r"\textquotedblright{}",
    "…": r"\dots{}",
}
SYMBOL_NAMES = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa λ lambda μ mu µ mu ν nu "
    "ξ xi π pi ρ rho σ sigma τ tau υ upsilon φ varphi ϕ phi χ chi ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi "
    "Π Pi Σ Sigma Φ Phi Ψ Psi Ω Omega ± pm × times · cdot ≤ leq ≥ geq ≠ neq ≈ approx ∞ infty → rightarrow ℓ ell"
)
SYMBOLS = {symbol: f"$\\{name}$" for symbol, name in re.findall(r"(\S) (\w+)", SYMBOL_NAMES)}
NOT_IN_DEFAULT_ENCODING = "«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų"
MINUS = re.compile(r"(?<![^\s(\[=])-(?=\d)")
LIGATURE = re.compile(r"([-',])(?=\1)")


def escape(text: str) -> str:
    one_line = " ".join(unicodedata.normalize("NFC", text).split())
    escaped = "".join(_character(character) for character in MINUS.sub("−", one_line))
    return LIGATURE.sub(r"\1{}", escaped)


def _character(character: str) -> str:
    if known := SPECIALS.get(character) or SYMBOLS.get(character):
        return known
    code = f"{{[}}U+{ord(character):04X}]"
    if not character.isprintable():
        return code
    if character.isascii() or _is_in_every_font(character):
        return character
    # XeLaTeX and LuaLaTeX print any letter. pdfLaTeX would stop at it, and prints its code point instead.
    return rf"\ifdefined\Umathcode {character}\else{code}\fi{{}}"


def _is_in_every_font(character: str) -> bool:
    """Those of Europe's Latin alphabets and their signs, except what LaTeX's default font encoding lacks."""
    return "¡" <= character <= "ž" and character not in NOT_IN_DEFAULT_ENCODING

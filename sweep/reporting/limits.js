// Reads the limits that a reader types for one column.
const SIGNS = { "<": "below", "<=": "at most", ">": "above", ">=": "at least" };
const HOLDS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

// Returns { limits }, or { limits: [], fault } where the text could be misread.
function readLimits(typed, column) {
  const refused = (fault) => ({ limits: [], fault });
  const spellings = { "≤": "<=", "≥": ">=", "=<": "<=", "=>": ">=", "−": "-" };
  const text = typed.replace(/≤|≥|=<|=>|−/g, (sign) => spellings[sign]).replace(/(?<=[<>=])\s+|\s+(?=%)/g, "");
  const limits = [];
  for (const part of text.split(/\s+|(?=[<>])/).filter((word) => word && word !== "and")) {
    const [, written, digits, percent] = part.match(/^([<>]=?)?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)(%?)$/i) ?? [];
    if (!digits) return refused("write it like <0.08 or >=20");
    if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(digits)) return refused("write thousands without a comma");
    const sign = written ?? { lower: "<=", higher: ">=" }[column.better];
    if (!sign) return refused("put < or > before the number");
    if (percent && !column.is_share) return refused("this is no share, so leave out the %");
    const bound = Number((Number(digits.replace(",", ".")) / (percent ? 100 : 1)).toPrecision(12));
    if (column.is_share && !(bound >= 0 && bound <= 1)) return refused("give 0 to 1, or add a % sign");
    limits.push({ bound, words: `${SIGNS[sign]} ${bound}`, holds: (value) => value !== null && HOLDS[sign](value, bound) });
  }
  return { limits };
}

// Whether JavaScript writes a decimal back as it was read. String(Number(text)) can tell, but for
// rows of computed numbers that costs more than parsing them, so this answers by arithmetic.

const [POINT, ZERO] = [0x2e, 0x30];
// A double holds any number of SAFE_DIGITS, and is never written with more than MOST_DIGITS.
const [SAFE_DIGITS, MOST_DIGITS] = [15, 17];
// So many leading digits stay exact when they are moved left past the other eight.
const LEADING_DIGITS = 9;
// JavaScript writes a number below a millionth with an exponent.
const MOST_LEADING_ZEROS = 5;
// These are all the powers of ten that a double holds exactly.
const POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
// A case that is this near to a tie is not decided here.
const MARGIN = 1.001;

/** The upper 26 of a double's 53 bits. */
function upperHalf(value: number): number {
  const shifted = value * (2 ** 27 + 1);
  return shifted - (shifted - value);
}

/** What rounding takes away from `one * other`, exactly. This is Dekker's algorithm. */
function productError(one: number, other: number): number {
  const oneUpper = upperHalf(one);
  const otherUpper = upperHalf(other);
  const oneLower = one - oneUpper;
  const otherLower = other - otherUpper;
  const upperError = oneUpper * otherUpper - one * other;
  return upperError + oneUpper * otherLower + oneLower * otherUpper + oneLower * otherLower;
}

/**
 * JavaScript writes a double with the fewest digits that identify it, and picks the nearest such
 * decimal. This checks both for `(leading + trailing) / scale`, whose sum a double cannot hold.
 */
function isShortest(leading: number, trailing: number, scale: number): boolean {
  const estimate = (leading + trailing) / scale;
  // These two say how far the decimal is above a double, in units of its last digit.
  const aboveEstimate = leading - estimate * scale + trailing - productError(estimate, scale);
  const double = estimate + aboveEstimate / scale;
  const above = aboveEstimate - (double - estimate) * scale;
  const isNearest = Math.abs(above) * MARGIN < 0.5 && double + (above * MARGIN) / scale === double;

  // The two nearest decimals with a digit less must each round to some other double.
  const toLower = above - (trailing % 10);
  const lower = double + toLower / MARGIN / scale;
  const higher = double + (toLower + 10) / MARGIN / scale;
  return isNearest && lower !== double && higher !== double;
}

/** Takes digits with no sign or exponent. True is certain, and false may also mean undecided. */
export function isSurelyShortest(json: Buffer, start: number, end: number): boolean {
  let leading = 0;
  let trailing = 0;
  let digits = 0;
  let decimals = 0;
  for (let at = start; at < end; at++) {
    const byte = json[at] as number;
    if (byte === POINT) decimals = end - at - 1;
    else if (digits >= LEADING_DIGITS) trailing = trailing * 10 + byte - ZERO;
    else leading = leading * 10 + byte - ZERO;
    if (byte !== POINT && leading > 0) digits++;
  }
  if (decimals === 0) return digits <= SAFE_DIGITS;
  if (json[end - 1] === ZERO || decimals - digits > MOST_LEADING_ZEROS) return false;
  if (digits <= SAFE_DIGITS) return true;
  if (digits > MOST_DIGITS) return false;
  const shift = POWERS_OF_TEN[digits - LEADING_DIGITS] as number;
  return isShortest(leading * shift, trailing, POWERS_OF_TEN[decimals] as number);
}

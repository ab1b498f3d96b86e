// Numbers and positions as people type them.

const plain = (text) => text.trim().replace(/[−–]/g, "-");

/** A decimal comma is taken for a point. */
export function parseNumber(text, name) {
  const number = plain(text).replace(",", ".");
  if (!/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(number) || !Number.isFinite(Number(number))) {
    throw new Error(`${name} cannot be “${text}”. Give a number, such as 19.2.`);
  }
  return Number(number);
}

/** [ra, dec] in degrees, from "150.1 +2.2", "10:00:24 +02:12:00", "10h00m24s +2d12m" or "J100024.0+021200". */
export function parsePosition(text) {
  const mistake = new Error(
    `“${text}” is not a position. Give RA and Dec, such as 150.1 +2.2 or 10:00:24 +02:12:00. Names are not looked up.`,
  );
  let spaced = plain(text).replace(
    /^(?:\w+\s*)?J(\d\d)(\d\d)(\d\d(?:\.\d+)?)([-+]\d\d)(\d\d)(\d\d(?:\.\d+)?)$/,
    "$1 $2 $3 $4 $5 $6",
  );
  // Between digits, a comma is a decimal one if something else parts the two angles.
  if (/[\s;+-]/.test(spaced) && !spaced.includes(".")) spaced = spaced.replace(/(\d),(\d)/g, "$1.$2");
  const parts = spaced
    .replace(/deg|[hdms:°'"′″,;]/gi, " ")
    .replace(/\s*([-+])\s*/g, " $1")
    .trim()
    .split(/\s+/);
  const signed = parts.findLastIndex((part) => /^[-+]/.test(part));
  const middle = signed > 0 ? signed : parts.length / 2;
  if (!Number.isInteger(middle)) throw mistake;
  const isHours = /h/i.test(spaced) || (middle > 1 && !/^[\d.]+\s*[d°]/i.test(spaced));
  const [ra, dec] = [sexagesimal(parts.slice(0, middle)) * (isHours ? 15 : 1), sexagesimal(parts.slice(middle))];
  if (!(ra >= 0 && ra <= 360 && Math.abs(dec) <= 90)) throw mistake;
  return [ra, dec];
}

/** NaN unless only the last part has a fraction, and minutes and seconds are below 60. */
function sexagesimal(parts) {
  const isSound =
    /^[-+]?(\d+ ){0,2}(\d+\.?\d*|\.\d+)$/.test(parts.join(" ")) && parts.slice(1).every((part) => part < 60);
  const size = parts.reduce((sum, part, place) => sum + Math.abs(part) / 60 ** place, 0);
  // The sign is read as text, for the sake of -00:30:00.
  return isSound ? size * (parts[0].startsWith("-") ? -1 : 1) : NaN;
}

export const rounded = (number, digits) => Number(number.toFixed(digits));
export const percent = (share) => `${(100 * share).toFixed(share > 0.99 || share < 0.01 ? 1 : 0)}%`;

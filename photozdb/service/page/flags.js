// A flag's bits in words.

// Each is given the bands that set it, if they are known.
const BITS = {
  1: [(bands) => `${bands || "a band"} not observed`, "The estimate does without it."],
  2: [
    (bands) => `${bands || "a band"} not detected`,
    "The object is taken to be fainter than the survey’s limit there.",
  ],
  4: [
    (bands) => `${bands || "a band"} out of range`,
    "It lies far outside what the model was trained on, and was left out.",
  ],
  8: [() => "W1 and W2 look Vega", "They were left out. For AB, add 2.699 to W1 and 3.339 to W2."],
  16: [() => "no estimate", "Too few bands can be used."],
  32: [() => "unlike the training set", "Its colours are rare there, or it is fainter, so trust the estimate less."],
  64: [() => "probably another kind", "It is likelier a star or a contaminant than what the redshift assumes."],
};

/** For each bit that is set: the bit, its words, and what follows from it. `bands` lists the causes, by bit. */
export function flagWords(flag, bands = {}) {
  return Object.entries(BITS)
    .filter(([bit]) => flag & bit)
    .map(([bit, [words, meaning]]) => ({ bit, words: words(bands[bit]?.join(", ")), meaning }));
}

/** The causes that can be told from the magnitudes, as text by band. */
export function causes(magnitudes, bands) {
  const where = (test) => bands.filter((band) => band in magnitudes && test(Number(magnitudes[band])));
  return { 1: where((magnitude) => !(magnitude > 0)), 2: where((magnitude) => magnitude === 99) };
}

// What outlives a reload. A browser may refuse to store anything, and the page then works without.

export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`photozdb.${key}`)) ?? [];
  } catch {
    return [];
  }
}

export function remember(key, items) {
  try {
    localStorage.setItem(`photozdb.${key}`, JSON.stringify(items));
  } catch {}
}

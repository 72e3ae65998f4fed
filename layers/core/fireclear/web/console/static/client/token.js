// The token lasts as long as the tab, unless its owner asks for it to be kept.

export const token = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

export function takeLinkToken() {
  if (!location.hash.startsWith("#token=")) return false;
  sessionStorage.setItem("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
  return true;
}

export function signIn(given, keep) {
  (keep ? localStorage : sessionStorage).setItem("token", given);
  location.reload();
}

export function signOut(reason = "") {
  sessionStorage.removeItem("token");
  localStorage.removeItem("token");
  sessionStorage.setItem("signed-out", reason);
  location.reload();
}

export const whySignedOut = () => sessionStorage.getItem("signed-out") ?? "";

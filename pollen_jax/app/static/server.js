// Asking the app's server. A failure is an Error whose message can be shown as it is.

export const NO_ANSWER = "The app does not answer. Start it again, and open the new address that it prints.";

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(NO_ANSWER)));
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (address) => (await request(address)).json();
export const post = async (address, content, more) => (await request(address, { method: "POST", body: JSON.stringify(content), ...more })).json();
export const fetchPage = async (address) => new DOMParser().parseFromString(await (await request(address)).text(), "text/html");

/** While something `isSaving`, a link is followed only once `mayLeave` has said yes. */
export function holdLinks(isSaving, mayLeave) {
  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a[href]:not([target], [download])");
    if (!link || !isSaving() || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (await mayLeave()) location.assign(link.href);
  });
}

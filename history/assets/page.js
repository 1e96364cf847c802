// The pages work without this. It adds the theme's switch, a key for the search, and live updates.
const root = document.documentElement;
const UPDATE_MS = 2000;

if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  localStorage.theme = root.dataset.theme = (root.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
}

// Replaces the content, but leaves a selection alone and keeps the keyboard's place.
async function update(main) {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  const fresh = new DOMParser().parseFromString(await reply.text(), 'text/html').querySelector('main');
  if (fresh.innerHTML === main.innerHTML || !getSelection().isCollapsed) return;
  const focused = main.contains(document.activeElement) && document.activeElement.href;
  main.replaceChildren(...fresh.childNodes);
  if (focused) [...main.querySelectorAll('a')].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function keepUpdating(main) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, UPDATE_MS));
    if (document.hidden) continue;
    document.getElementById('offline').hidden = await update(main).then(() => true, () => false);
  }
}

addEventListener('DOMContentLoaded', () => {
  document.getElementById('theme').addEventListener('click', switchTheme);
  document.querySelectorAll('main[data-live]').forEach(keepUpdating);
});

// Empty fields stay out of the URL.
addEventListener('formdata', ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value.trim()) formData.delete(name);
}, true);

addEventListener('keydown', (event) => {
  const search = document.getElementById('search');
  if (event.key === '/' && search && !event.target.matches('input, select')) {
    event.preventDefault();
    search.focus();
  }
});

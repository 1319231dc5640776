// Not a module, so that it runs before the first paint.
{
  const root = document.documentElement;
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // The browser blocks it, so the choice lasts as long as the page.
    }
  };
  root.dataset.theme = withStorage((storage) => storage.getItem("drover-theme")) ?? "system";
  addEventListener("DOMContentLoaded", () => {
    const choice = document.getElementById("theme");
    choice.value = root.dataset.theme;
    choice.addEventListener("change", () => {
      root.dataset.theme = choice.value;
      withStorage((storage) => storage.setItem("drover-theme", choice.value));
    });
  });
}

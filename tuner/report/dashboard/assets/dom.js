// Builds elements. Strings only ever become text nodes, so no name is read as markup.

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills a menu, which shows only if there is a choice, and chooses `first`. */
export function offer(id, items, label, onChoice, first = items[0]) {
  const menu = byId(id);
  menu.replaceChildren(...items.map((item) => element("option", {}, label(item))));
  menu.selectedIndex = items.indexOf(first);
  menu.closest("label").hidden = items.length < 2;
  menu.onchange = () => onChoice(items[menu.selectedIndex]);
  onChoice(first);
}

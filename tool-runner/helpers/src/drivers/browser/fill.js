// Replaces what a field holds, or with no `text` only checks that it could. It runs in an isolated world, where the
// page's script can redefine nothing, and synchronously, so that nothing can move between the check and the typing.
// `origins` is null for text that is not a secret.
function (text, origins, isPassword) {
  const isInput = this instanceof HTMLInputElement;
  const isField = this instanceof HTMLTextAreaElement || (isInput && this.matches(":read-write"));
  const problem = () => {
    const foreign = origins && [self.origin, ...location.ancestorOrigins].find((one) => !origins.includes(one));
    if (foreign) return `blocked: this field is ${foreign === self.origin ? "at" : "framed by"} ${foreign}, which is no address of that item`;
    if (this.ownerDocument !== document || !this.isConnected) return "the element has gone; take a new snapshot";
    if (isPassword && !(isInput && this.type === "password")) return "blocked: a password goes only into a password field";
    if (!isField && (origins || !this.isContentEditable)) return "this is no text field; to choose from a list, click an option";
  };
  if (problem() || text === null) return { problem: problem() };
  this.focus();
  if (isField) this.select();
  else getSelection().selectAllChildren(this);
  // Check again, because the page's focus handlers have just run.
  if (problem()) return { problem: problem() };
  if (!this.contains(this.getRootNode().activeElement) && !this.isContentEditable) return { problem: "the field does not take the focus" };
  if (!document.execCommand(text ? "insertText" : "delete", false, text) && text) {
    if (origins || !isInput) return { problem: "the field does not take text" };
    // Some inputs, such as a date, accept only a whole value.
    this.value = text;
    for (const kind of ["input", "change"]) this.dispatchEvent(new Event(kind, { bubbles: true }));
  }
  return { held: this.value };
}

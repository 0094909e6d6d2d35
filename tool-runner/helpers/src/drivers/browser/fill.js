// Replaces what a field holds, or with no `text` only checks that it could. It runs in a world of its own, where the
// page's script can redefine nothing, and in one turn, so that nothing can move between the check and the typing.
// `origins` is null for text that is no secret.
function (text, origins, isPassword) {
  const isInput = this instanceof HTMLInputElement;
  const isField = this instanceof HTMLTextAreaElement || (isInput && this.matches(":read-write"));
  const problem = () => {
    const stranger = origins && [self.origin, ...location.ancestorOrigins].find((one) => !origins.includes(one));
    if (stranger) return `blocked: this field is ${stranger === self.origin ? "at" : "framed by"} ${stranger}, which is no address of that item`;
    if (this.ownerDocument !== document || !this.isConnected) return "the element has gone; take a new snapshot";
    if (isPassword && !(isInput && this.type === "password")) return "blocked: a password goes only into a password field";
    if (!isField && (origins || !this.isContentEditable)) return "this is no text field; to choose from a list, click an option";
  };
  if (problem() || text === null) return { problem: problem() };
  this.focus();
  if (isField) this.select();
  else getSelection().selectAllChildren(this);
  // The page's handlers have just run.
  if (problem()) return { problem: problem() };
  if (!this.contains(this.getRootNode().activeElement) && !this.isContentEditable) return { problem: "the field does not take the focus" };
  if (!document.execCommand(text ? "insertText" : "delete", false, text) && text) {
    if (origins || !isInput) return { problem: "the field does not take text" };
    // Such as a date.
    this.value = text;
    for (const kind of ["input", "change"]) this.dispatchEvent(new Event(kind, { bubbles: true }));
  }
  return { held: this.value };
}

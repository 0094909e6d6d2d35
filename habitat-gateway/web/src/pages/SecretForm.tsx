import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { ApprovalRequest } from "../api/types";
import { api } from "../session";
import type { Action } from "../ui/action";
import { Button, Check, Field, Form } from "../ui/forms";
import { announce } from "../ui/parts";
import { escapeNonAscii, sentence, splitList } from "../ui/text";

interface Props {
  id: number;
  request: ApprovalRequest;
  action: Action;
  deny: ComponentChildren;
  onGiven(): void;
}

/** Only the owner decides where a secret may go, so the hosts that were proposed are not filled in. */
export function SecretForm({ id, request, action, deny, onGiven }: Props) {
  const proposed = Array.isArray(request.arguments.hosts) ? escapeNonAscii(request.arguments.hosts.join(", ")) : "";
  const [title, setTitle] = useState("");
  const [hosts, setHosts] = useState("");
  const [hasNoHosts, setHasNoHosts] = useState(false);
  const [password, setPassword] = useState("");
  const give = async () => {
    const named = hasNoHosts ? [] : splitList(hosts);
    if (!hasNoHosts && named.length === 0) throw new Error("name the hosts that may get the value, or choose none");
    const item = { title: title || String(request.arguments.title), hosts: named, secrets: { password } };
    const given = await api.post("approvals/supply", { id, item, is_owners_title: title !== "" });
    announce(`Saved as item ${given.item.id}. ${given.obstacle ? sentence(given.obstacle) : ""}`);
    onGiven();
  };
  return (
    <Form submit="Save to the Agent library" onSubmit={give} action={action} buttons={deny}>
      <Field label="Value" value={password} onInput={setPassword} isSecret isRequired keepsLineEnds />
      {!hasNoHosts && (
        <Field
          label="Hosts that may get it"
          hint={`Commands then get only a placeholder. ${proposed ? `The agent proposes: ${proposed}` : ""}`}
          value={hosts}
          onInput={setHosts}
        >
          {proposed && <Button onClick={() => setHosts(proposed)}>Use the proposal</Button>}
        </Field>
      )}
      <Check label="No hosts: commands get the value itself" isOn={hasNoHosts} onChange={setHasNoHosts} />
      <Field
        label="Your own title"
        hint="Optional. A profile's `allow` and `attach` match only a title that you chose."
        value={title}
        onInput={setTitle}
      />
    </Form>
  );
}

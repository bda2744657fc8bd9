// Hides the types that are exported only for the compiler. A signature shows what they stand for.
import {
  ArrayType,
  Converter,
  IntersectionType,
  IntrinsicType,
  ReferenceType,
  Type,
  UnionType,
} from 'typedoc';

/** Those that no signature shows, and the base classes, whose members each subclass lists. */
const UNSEEN = `Answer Api BaseChannel BaseConnection BaseSelectChannel BatchOption CallbackKeyword
  ConnectionWithTimers ConsumerKeywords MessageLoop OneSpelling Positional ReplyKeyword
  SelectArguments SelectMessageChannel SelectRequestChannel Spellings Without`.split(/\s+/);

/** From a helper's type arguments to what is shown in its place. */
const replacements = (link) => ({
  ArgumentValue: (valid) => valid,
  ByOrder: (_, afterQueue) => afterQueue,
  CallbackArgument: (callback) => callback,
  ForAnObjectUse_json: () => link('Body'),
  HandlerArgument: (data) =>
    new UnionType([link('ConsumerMessage', data), new ArrayType(link('ConsumerMessage', data))]),
  Keywords: (_, own) => new IntersectionType([own, link('WaitKeywords')].filter(Boolean)),
  KeywordsAfter: () => new IntrinsicType('keywords'),
  LaterConnectionArguments: () => new IntrinsicType('[...values, keywords]'),
  PropertiesInstance: () => link('BasicProperties'),
  SchemaOutput: (data) => data,
});

export function load({ converter }) {
  converter.on(Converter.EVENT_RESOLVE_BEGIN, ({ project }) => {
    const main = project.getChildByName(['pika-ts']);
    function link(name, argument) {
      const type = ReferenceType.createResolvedReference(name, main.getChildByName(name), project);
      return Object.assign(type, { typeArguments: argument && [argument] });
    }
    const shownAs = new Map(Object.entries(replacements(link)));
    for (const one of Object.values(project.reflections)) one.type &&= replace(one.type, shownAs);
    const isHelper = ({ name }) => UNSEEN.includes(name) || shownAs.has(name);
    for (const helper of main.children.filter(isHelper)) project.removeReflection(helper);
  });
}

function replace(type, shownAs) {
  if (Array.isArray(type)) return type.map((one) => replace(one, shownAs));
  if (!(type instanceof Type)) return type;
  for (const [key, part] of Object.entries(type)) type[key] = replace(part, shownAs);
  if (type instanceof UnionType) {
    // A replacement may repeat its neighbour.
    const keyOf = (one) => (one instanceof ReferenceType ? String(one) : one);
    type.types = [...new Map(type.types.map((one) => [keyOf(one), one])).values()];
  }
  const shown = type instanceof ReferenceType && shownAs.get(type.name);
  return shown ? shown(...(type.typeArguments ?? [])) : type;
}

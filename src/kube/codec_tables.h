#pragma once

// Fills a Codec for each shape of C++ type. Include kube/codec.h rather than this.
namespace drover::kube {
namespace detail {

Codec& new_codec();  // Lasts as long as the process.

template <class T>
void fill(Codec& codec, const std::optional<T>*) {
  using Self = std::optional<T>;
  codec.shape = Codec::Shape::optional;
  codec.element = codec_of<T>;
  codec.add = [](void* self, std::string_view) -> void* {
    return &static_cast<Self*>(self)->emplace();
  };
  codec.each = [](const void* self, void* context, Codec::Visit visit) {
    if (const Self& value = *static_cast<const Self*>(self)) visit(context, {}, &*value);
  };
}

template <class T>
void fill(Codec& codec, const std::vector<T>*) {
  using Self = std::vector<T>;
  codec.shape = Codec::Shape::list;
  codec.element = codec_of<T>;
  codec.clear = [](void* self, std::size_t room) {
    static_cast<Self*>(self)->clear();
    static_cast<Self*>(self)->reserve(room);
  };
  codec.add = [](void* self, std::string_view) -> void* {
    return &static_cast<Self*>(self)->emplace_back();
  };
  codec.each = [](const void* self, void* context, Codec::Visit visit) {
    for (const T& item : *static_cast<const Self*>(self)) visit(context, {}, &item);
  };
}

template <class Self>
void fill_map(Codec& codec) {
  codec.shape = Codec::Shape::map;
  codec.element = codec_of<typename Self::mapped_type>;
  codec.clear = [](void* self, std::size_t) { static_cast<Self*>(self)->clear(); };
  codec.add = [](void* self, std::string_view key) -> void* {
    return &(*static_cast<Self*>(self))[std::string(key)];
  };
  codec.each = [](const void* self, void* context, Codec::Visit visit) {
    for (const auto& [key, item] : *static_cast<const Self*>(self)) visit(context, key, &item);
  };
}

template <class T, class Less>
void fill(Codec& codec, const std::map<std::string, T, Less>*) {
  fill_map<std::map<std::string, T, Less>>(codec);
}

template <class T, template <class...> class List, class... Enumerator>
void fill_enumeration(Codec& codec, List<Enumerator...>) {
  codec.shape = Codec::Shape::enumeration;
  (codec.add_enumerator(Enumerator::name, static_cast<std::int64_t>(Enumerator::value)), ...);
  if constexpr (requires { T::misspelled; })
    codec.unknown = static_cast<std::int64_t>(T::misspelled);
  codec.get = [](const void* from) {
    return static_cast<std::int64_t>(*static_cast<const T*>(from));
  };
  codec.set = [](void* to, std::int64_t value) { *static_cast<T*>(to) = static_cast<T>(value); };
}

template <class T, template <class...> class List, class... Base, class... Member>
void fill_record(Codec& codec, List<Base...>, List<Member...>) {
  static const T initial{};
  (codec.add_base(&initial, static_cast<const Base::type*>(&initial),
                  codec_of<typename Base::type>()),
   ...);
  (codec.add_field(Member::name, &initial, &(initial.*Member::pointer),
                   codec_of<std::remove_cvref_t<decltype(initial.*Member::pointer)>>),
   ...);
  if constexpr (requires(Fields<T>& fields) { T::describe(fields); }) {
    Fields<T> fields(codec, initial);
    T::describe(fields);
  }
}

template <class T>
void fill(Codec& codec, const T*) {
  namespace describe = boost::describe;
  if constexpr (std::is_enum_v<T>) {
    fill_enumeration<T>(codec, describe::describe_enumerators<T>());
  } else {
    static_assert(describe::has_describe_members<T>::value, "it needs BOOST_DESCRIBE_STRUCT");
    fill_record<T>(codec, describe::describe_bases<T, describe::mod_public>(),
                   describe::describe_members<T, describe::mod_public>());
  }
}

}  // namespace detail

template <class T>
const Codec& codec_of() {
  static const Codec& codec = []() -> const Codec& {
    Codec& made = detail::new_codec();
    detail::fill(made, static_cast<const T*>(nullptr));
    return made;
  }();
  return codec;
}

}  // namespace drover::kube
